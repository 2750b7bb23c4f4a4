"""The README's and the docs' examples run, old ones too, and what is generated is current."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from click.testing import CliRunner

from gmle_ppl.cli import main
from gmle_ppl.comparison.registry import ESTIMATORS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What the README and docs showed at commit f78323a. Users rely on it, so never edit these two.
RELEASED_EXAMPLES = ROOT / "tests" / "fixtures" / "released_examples.md"
RELEASED_NAMES = ROOT / "tests" / "fixtures" / "released_names.txt"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "console")).replace("\\\n", "")
    return [shlex.split(found) for found in re.findall(r"^(?:uv run )?gmle-ppl (.*)", lines, re.M)]


def run_command(command):
    outcome = CliRunner().invoke(main, command, catch_exceptions=False)
    assert outcome.exit_code == 0, (command, outcome.output)
    return outcome.stdout


def no_longer_shown(examples):
    """The released examples that no page runs today, numbered as in the fixture."""
    current = [example for page in PAGES for example in examples(page)]
    numbered = enumerate(examples(RELEASED_EXAMPLES), 1)
    return [pytest.param(old, id=str(number)) for number, old in numbered if old not in current]


def documented_names(reference):
    """Every entry of an API reference, its members, and the parameters of both."""
    for entry, text in re.findall(r"^### (\w+)\n\n```text\n(.*?)^```", reference, re.M | re.S):
        yield entry
        for name, parameters in re.findall(rf"^({entry}(?=\()|\.\w+)(\(.*\))?$", text, re.M):
            owner = entry if name == entry else entry + name
            yield owner
            yield from (
                f"{owner}({found})" for found in re.findall(r"[( ]([a-z_]+)[=,)]", parameters)
            )


@pytest.fixture(autouse=True)
def _leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    with patch.dict(ESTIMATORS):
        yield


@pytest.fixture(scope="module")
def make_api():
    return runpy.run_path(ROOT / "docs" / "make_api.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    for command in commands(page):
        run_command(command)
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("block", no_longer_shown(lambda page: blocks(page, "python")))
def test_released_examples_run_unchanged(block):
    exec(block, {"__name__": "__main__"})


@pytest.mark.parametrize("command", no_longer_shown(commands))
def test_released_commands_run_unchanged(command):
    run_command(command)


def test_released_names_are_still_there(make_api):
    current = set(documented_names(make_api["render"]()))
    assert [name for name in RELEASED_NAMES.read_text().split() if name not in current] == []


def test_the_readme_shows_real_output():
    *shown, more = blocks(PAGES[0], "text")[0].splitlines()
    printed = run_command(commands(PAGES[0])[0]).splitlines()
    assert more == "..."
    for expected, actual in zip(shown, printed[: len(shown)], strict=True):
        # Draws differ between processors; 0.004 is four Monte Carlo errors of the widest domain.
        if expected.startswith("posterior"):
            assert float(actual.split()[1]) == pytest.approx(float(expected.split()[1]), abs=0.004)
        elif re.search(r"  0\.\d+$", expected):
            assert actual[:-5] == expected[:-5]
            assert float(actual[-5:]) == pytest.approx(float(expected[-5:]), abs=0.004)
        elif not expected.startswith("---"):
            assert actual == expected


def test_the_api_reference_is_current(make_api):
    assert make_api["PATH"].read_text("utf-8") == make_api["render"]()


def test_the_synthetic_data_come_from_their_generator():
    generator = runpy.run_path(ROOT / "data" / "make_tel_aviv_style.py")
    pd.testing.assert_frame_equal(generator["make"](), pd.read_csv(generator["PATH"]))
