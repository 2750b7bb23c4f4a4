"""The report, as Chromium shows it. The browser must be on PATH."""

import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

import gmle_ppl as gp

# Without these, Chromium calls home.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
DESKTOP, PHONE = 1280, 360


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        # The full run, which sets this variable, must not pass without a browser.
        stop = pytest.fail if "GMLE_PPL_NEED_BROWSER" in os.environ else pytest.skip
        stop("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's report, after checking what must hold of every page."""
    page = browser.new_page()

    def open_report(result):
        path, requests, complaints = tmp_path / "report.html", [], []
        assert result.to_html(path) == path.read_text(encoding="utf-8")
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert complaints == []
        assert page.evaluate("document.images.length") >= 8
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
        for width in (PHONE, DESKTOP):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    page.close()


def estimates_shown(page):
    return [row.split()[:5] for row in page.locator("#estimates tbody tr").all_inner_texts()]


def estimates_of(result):
    return [
        [name, f"{row.estimate:z.3f}", f"{row.low:z.3f}", "to", f"{row.high:z.3f}"]
        for name, row in result.table.iterrows()
    ]


def test_the_page_gives_the_estimates_their_meaning_and_how_to_reproduce_them(show, result):
    page = show(result)
    assert estimates_shown(page) == estimates_of(result)
    assert "synthetic" in page.title()
    text = page.inner_text("main")
    for phrase in (
        "Target: mean of p over strata",
        result.notes[0],
        "penalised toward a reference",
        "leans on its prior",
        "bias within strata",
        "rng=1",
        f"gmle_ppl\N{NO-BREAK SPACE}{gp.__version__}",
    ):
        assert phrase in text
    sampling = page.locator(".checks li", has_text="Posterior sampling").inner_text()
    assert sampling.startswith("pass")
    assert f"R-hat {result.posterior.diagnostics['r_hat']:.3f}" in sampling
    assert page.get_by_alt_text("Sensitivity to the prior").count() == 1
    assert page.get_by_role("alert").count() == 0


def test_a_failed_diagnostic_is_announced_and_illustrated(show, unconverged):
    page = show(unconverged)
    assert "did not converge" in page.get_by_role("alert").inner_text()
    assert page.locator(".checks li:has(.fail) strong").all_inner_texts() == ["Posterior sampling"]
    assert page.get_by_alt_text("Trace").count() == page.get_by_alt_text("Ranks").count() == 1


def test_a_contrast_shows_the_difference_then_each_arm(show):
    arms = (
        gp.Strata([2, 1, 0], [2, 2, 0], size=[5, 6, 7]),
        gp.Strata([1, 0, 1], [2, 2, 1], size=[5, 6, 7]),
    )
    result = gp.contrast(*arms, posterior=False)
    page = show(result)
    assert estimates_shown(page) == estimates_of(result)
    assert {"The treated arm", "The control arm"} < set(page.locator("h2").all_inner_texts())
    assert "treatment is unrelated" in page.inner_text("#reading")
    assert "posterior" not in page.inner_text("main")


def test_users_text_stays_text(show, by_domain, awkward_labels):
    page = show(by_domain)
    assert page.title() == page.inner_text("h1") == "</title><b>survey</b> ?.csv"
    assert page.locator("#domains tbody th").all_inner_texts() == sorted(awkward_labels)
    assert "no estimate" in page.locator("#domains tbody tr").last.inner_text()
    assert by_domain.notes[0] in page.inner_text("#estimates")
    assert page.locator("script, h1 b, img[src=x]").count() == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "sample",
    [gp.Strata([0], [1]), gp.Attempts([1, 2, 3, 1] * 5, [1, 0, 1, 0] * 5, 3, truncated=True)],
    ids=["one stratum", "truncated attempts"],
)
def test_unusual_samples_get_a_whole_page(show, sample):
    result = gp.compare(sample, posterior=False)
    page = show(result)
    assert estimates_shown(page) == estimates_of(result)
    assert "nan" not in page.inner_text("main").split()


def test_the_jupyter_summary_is_a_plain_fragment(browser, by_domain, difference, awkward_labels):
    page = browser.new_page()
    page.set_content(by_domain._repr_html_() + difference._repr_html_())
    assert page.locator(".domains tbody th").all_inner_texts() == sorted(awkward_labels)
    assert f"{difference.table.loc['posterior', 'estimate']:.3f}" in page.inner_text("body")
    # A style or a script would reach into the rest of the notebook.
    assert page.locator("script, style, img").count() == 0


def test_a_failed_write_leaves_the_old_report(example_one, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "report.html"
    path.write_text("the old report")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        example_one.to_html(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["the old report"]


def test_a_report_neither_obeys_nor_changes_matplotlibs_settings():
    script = """
import sys, matplotlib, gmle_ppl as gp
matplotlib.rcParams.update({"text.usetex": True, "font.size": 30})
before = dict(dict.items(matplotlib.rcParams))
gp.compare(gp.Strata([1, 0], [2, 0]), posterior=False).to_html()
assert dict(dict.items(matplotlib.rcParams)) == before
print(sorted({"matplotlib.pyplot", "pymc", "arviz"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "[]"), done.stderr
