"""The README's and the docs' examples run, and what is generated is current."""

import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from gmle_ppl.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "console")).replace("\\\n", "")
    return [shlex.split(found) for found in re.findall(r"^(?:uv run )?gmle-ppl (.*)", lines, re.M)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    for command in commands(page):
        assert CliRunner().invoke(main, command).exit_code == 0, command
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_readme_shows_real_output():
    shown = blocks(PAGES[0], "text")[0].splitlines()
    printed = CliRunner().invoke(main, commands(PAGES[0])[0]).stdout.splitlines()
    for expected, actual in zip(shown, printed, strict=True):
        if expected.startswith("posterior"):
            # Draws differ between processors; 0.006 is four Monte Carlo errors at an ESS of 1,000.
            assert float(actual.split()[1]) == pytest.approx(float(expected.split()[1]), abs=0.006)
        else:
            assert actual == expected


def test_the_api_reference_is_current():
    generator = runpy.run_path(ROOT / "docs" / "make_api.py")
    assert generator["PATH"].read_text("utf-8") == generator["render"]()


def test_the_synthetic_data_come_from_their_generator():
    generator = runpy.run_path(ROOT / "data" / "make_tel_aviv_style.py")
    pd.testing.assert_frame_equal(generator["make"](), pd.read_csv(generator["PATH"]))
