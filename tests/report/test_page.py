"""The report, as Chromium shows it. The browser must be on PATH."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

import gmle_ppl as gp
from gmle_ppl.comparison.findings import Findings
from gmle_ppl.report.page import render_page

# Without these, Chromium calls home.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
HEADLESS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-sandbox"]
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
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, *HEADLESS])


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's report, after checking what must hold of every page."""
    page = browser.new_page()

    def open_report(result, **options):
        path, requests, complaints = tmp_path / "report.html", [], []
        assert result.to_html(path, **options) == path.read_text(encoding="utf-8")
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert complaints == []
        assert page.evaluate("document.images.length") >= 1
        text = page.text_content("main")
        assert "nan" not in text.split()
        assert not re.search(r"\w\(\)|result\.\w|gp\.", text), "the reader has no Python"
        assert not re.search(r"\bG\b|GMLE|Model \(|posterior|\bp\b", page.inner_text("header"))
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
        for width in (PHONE, DESKTOP):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    page.close()


def estimates_shown(page):
    rows = page.locator("#estimates table").first.locator("tbody tr")
    return [row.replace("%", "").split()[:5] for row in rows.all_inner_texts()]


def estimates_of(result):
    return [
        [
            name,
            f"{100 * row.estimate:z.1f}",
            f"{100 * row.low:z.1f}",
            "to",
            f"{100 * row.high:z.1f}",
        ]
        for name, row in result.table.iterrows()
    ]


def spelt(labels):
    return {label.replace("\x1b", r"\x1b") for label in labels}


def test_the_page_opens_with_the_answer_and_says_how_to_reproduce_it(show, result):
    page = show(result)
    estimate, low, high = result.table.loc["gmle", ["estimate", "low", "high"]]
    assert f"{estimate:.1%} (95% interval {low:.1%} to {high:.1%})" in page.inner_text("#answer")
    assert estimates_shown(page) == estimates_of(result)
    assert page.title() == "Estimated share of “owns their home”"
    assert "synthetic" in page.inner_text("header")
    assert result.notes[0] in page.inner_text("header")
    folded = [page.get_by_alt_text(title) for title in ("G by gmle", "Shrinkage")]
    assert [(image.count(), image.is_visible()) for image in folded] == [(1, False)] * 2
    page.get_by_text("Checks:").click()
    assert f"Seed\n1\nPrior of posterior\n{result.posterior.prior}" in page.inner_text("#reproduce")
    sampling = page.locator(".checks li", has_text="Posterior sampling").inner_text()
    assert sampling.startswith("pass")
    assert f"R-hat {result.posterior.diagnostics['r_hat']:.3f}" in sampling
    assert page.get_by_role("alert").count() == page.get_by_role("note").count() == 0


def test_a_poll_names_its_data_and_sorts_its_areas(show, poll):
    page = show(poll, tipping_point=0.5)
    for phrase in ("“vote”", "400, by county and age", "a.csv"):
        assert phrase in page.inner_text("header")
    sections = page.eval_on_selector_all("section", "all => all.map(each => each.id)")
    assert sections == ["domains", "assumptions", "estimates", "diagnostics", "reproduce"]
    rows = [row.split("\t") for row in page.locator(".domains tbody tr").all_inner_texts()]
    table = poll.domain_table.xs("gmle", level="estimator").loc[[row[0] for row in rows]]
    assert table.index.nunique() == 200
    assert table["estimate"].is_monotonic_decreasing
    assert [row[2] for row in rows] == [
        f"{x:.1%}".replace("nan%", "") for x in table["raw_proportion"]
    ]
    assert [row[3].split()[0] for row in rows] == [f"{x:.1%}" for x in table["estimate"]]
    assert f"{poll.tipping_point(0.5).estimate:.2f} times the odds" in page.inner_text("#tipping")
    for title in ("Hidden differences", "Effects"):
        assert page.get_by_alt_text(title).count() == 1


def test_the_title_outcome_and_leading_row_can_be_chosen(show, poll):
    page = show(poll, title="</title>Turnout", outcome="<b>voted</b>", leading="mrp")
    assert page.title() == page.inner_text("h1") == "</title>Turnout"
    estimate, low, high = poll.table.loc["mrp", ["estimate", "low", "high"]]
    interval = f"{low:.1%} to {high:.1%}"
    said = f"“<b>voted</b>” is an estimated {estimate:.1%} (95% interval {interval})"
    assert said in page.inner_text("#answer")
    assert interval in page.locator(".ladder tr").last.inner_text()
    estimates = poll.domain_table.xs("mrp", level="estimator")["estimate"]
    shown = page.locator(".domains strong").all_inner_texts()
    assert shown == [f"{x:.1%}" for x in estimates.sort_values(ascending=False)]
    assert poll.leading == "gmle"


def test_a_leading_row_that_is_absent_or_failed_is_refused(own_rows):
    for row in ("gmle", "broken"):
        with pytest.raises(ValueError, match=f"leading row must be among .*'bare'.*; got '{row}'"):
            own_rows.to_html(leading=row)


@pytest.mark.parametrize(("size", "rungs"), [(200, 3), (100_000, 2)])
def test_bounds_are_shown_only_if_they_rule_something_out(size, rungs):
    arm = gp.Strata([40], [100], size=[size])
    for result in (
        gp.compare(arm, estimators=["naive"]),
        gp.contrast(arm, arm, estimators=["naive"]),
    ):
        assert Findings.of(result).ladder.index.equals(result.ladder().index[-rungs:])


def test_a_domain_has_a_page_even_with_no_respondent(show, poll):
    assert "where county is County 0" in show(poll.domains["County 0"]).inner_text("#answer")


def test_a_failed_diagnostic_is_announced_and_illustrated(show, unconverged):
    page = show(unconverged)
    assert "did not finish" in page.get_by_role("alert").inner_text()
    (failure,) = page.locator(".checks li:has(.fail) strong").all_inner_texts()
    assert "Posterior sampling" in failure
    assert page.get_by_alt_text("Trace of hasty").count() == 1


def test_misfit_is_announced_and_printed_under_the_table(show):
    # K is always 0 or 4, which no mixture of Poisson distributions can explain.
    result = gp.compare(gp.Strata([1, 2, 0] * 60, [4, 4, 0] * 60), estimators=["gmle"])
    page = show(result)
    assert page.get_by_role("note").count() == 1
    assert result.misfits[0] in page.inner_text("#estimates table + .misfit")
    assert f"profile interval\n\nMisfit: {result.misfits[0]}" in repr(result)


def test_a_contrast_shows_the_difference_then_each_arm(show, difference):
    page = show(difference)
    assert estimates_shown(page) == estimates_of(difference)
    assert page.get_by_text("arm alone").count() == 2
    assert page.get_by_alt_text("Two-way map").count() == 1
    assert "no effect" in page.inner_text("#tipping")


def test_users_own_rows_make_a_whole_page(show, own_rows):
    page = show(own_rows)
    assert "40.0% (95% interval 30.0% to 60.0%)" in page.inner_text("#answer")
    broken, mine, bare = page.locator("#estimates tbody tr").all_inner_texts()
    assert "ZeroDivisionError" in broken
    assert mine.startswith("<b>$mine$</b>")
    assert " to " not in bare
    assert page.get_by_role("alert").count() == 1


def test_users_text_stays_text(show, by_domain, awkward_labels):
    page = show(by_domain)
    assert page.title() == page.inner_text("h1") == "Estimated share of “<i>yes</i>”, by group"
    assert r"</title><b>survey</b> \udcff.csv" in page.inner_text("header")
    assert set(page.locator(".domains tbody th").all_inner_texts()) == spelt(awkward_labels)
    assert by_domain.notes[0] in page.inner_text("header")
    assert page.locator("script, header b, header i, img[src=x]").count() == 0
    assert "\x1b" not in page.content()


def calls_made(function, *arguments):
    """Return a function's value, and the package's functions that it called, by folder."""
    called = set()

    def record(frame, event, value):
        if (module := frame.f_globals.get("__name__") or "").startswith("gmle_ppl."):
            called.add((module.split(".")[1], frame.f_code.co_name))

    sys.setprofile(record)
    try:
        return function(*arguments), called
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("source", ["result", "difference"])
def test_a_report_fits_nothing_and_rendering_computes_nothing(source, request):
    findings, called = calls_made(Findings.of, replace(request.getfixturevalue(source)), 0.5)
    names = {name for _, name in called}
    assert {"run_checks", "ends"} <= names
    assert not names & {"fit_gmle", "fit_dp", "fit_link", "assuming", "sensitivity"}
    _, called = calls_made(render_page, findings)
    assert ("report", "draw_shrinkage") in called
    solving = {"estimates", "ends", "summarise", "target_draws", "mixing", "checks", "effects"}
    assert not {name for folder, name in called if folder != "report"} & solving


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


def test_the_jupyter_summary_is_a_plain_fragment(browser, by_domain, difference, awkward_labels):
    page = browser.new_page()
    page.set_content(by_domain._repr_html_() + difference._repr_html_())
    assert set(page.locator(".domains tbody th").all_inner_texts()) == spelt(awkward_labels)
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
