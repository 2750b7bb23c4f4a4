import io
import json
import os
import signal
import subprocess
import sys
import time
from inspect import signature
from pathlib import Path

import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

import gmle_ppl as gp
from gmle_ppl.cli import main


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture
def counts(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("region,x,k,kappa\nnorth,1,2,4\nnorth,0,0,4\nsouth,3,4,4\nsouth,0,1,0004\n")
    return path


def test_json_equals_the_api():
    output = run("compare", "--example", "tel-aviv", "--thin", 0.2, "--seed", 1, "--format", "json")
    expected = gp.compare(gp.datasets.tel_aviv_style().thin(0.2, rng=1), rng=1)
    assert json.loads(output.stdout) == json.loads(expected.to_json())
    assert "synthetic" in output.stdout


def test_domains_as_csv(counts):
    output = run("compare", counts, "--no-posterior", "--by", "region", "--format", "csv")
    table = pd.read_csv(io.StringIO(output.stdout), index_col=["domain", "estimator"])
    assert table.loc[("south", "collapse"), "estimate"] == pytest.approx(0.6)
    assert "Model (i)" in output.stderr


def test_contrast_check_and_reproduce(counts):
    difference = run("contrast", counts, counts, "--no-posterior", "--format", "json")
    assert json.loads(difference.stdout)["estimates"]["gmle"]["estimate"] == 0
    options = ("--repetitions", 2, "--jobs", 1, "--seed", 1)
    check = run("check", "--example", "tel-aviv", "--rate", 1, "--format", "json", *options)
    assert json.loads(check.stdout)[0]["bias"] == 0
    table = run("reproduce", "--table", 5, *options).stdout
    assert "synthetic" in table
    assert "0.471" in table


def test_bad_input_is_a_message_on_standard_error(counts):
    counts.write_text("x,k\n1,2\n5,3\n")
    output = run("compare", counts)
    assert (output.exit_code, output.stdout) == (1, "")
    assert "exceeds trials" in output.stderr


def test_advice_names_options_rather_than_keywords(counts):
    counts.write_text("yes,k\n1,2\n")
    assert "Name one with --successes=" in run("compare", counts).stderr


def test_an_output_never_replaces_the_input(counts):
    before = counts.read_text()
    assert run("compare", counts, "--no-posterior", "--report", counts).exit_code != 0
    assert counts.read_text() == before


def as_json(*arguments):
    output = run(*arguments, "--format", "json")
    assert output.exit_code == 0, output.stderr
    return json.loads(output.stdout)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--target mixture", {"target": "mixture"}),
        ("--covariates none", {"covariates": []}),
        ("--covariates (1|region)", {"covariates": "(1|region)"}),
        ("--covariates REGION --by region", {"covariates": ["region"], "by": "region"}),
        ("--odds-ratio 2", {"odds_ratio": 2}),
        ("--odds-ratio 0,inf", {"odds_ratio": (0, float("inf"))}),
        ("--min-rate 0.2 --level 0.9", {"min_rate": 0.2, "confidence_level": 0.9}),
        ("--min-relative-rate 0.5", {"min_relative_rate": 0.5}),
    ],
)
def test_options_reach_compare(counts, flags, keywords):
    printed = as_json("compare", counts, "--estimators", "naive,gmle", "--seed", 1, *flags.split())
    result = gp.compare(gp.read_strata(counts), estimators=["naive", "gmle"], rng=1, **keywords)
    assert printed == json.loads(result.to_json())


def test_covariates_may_have_spaces_after_their_commas():
    given = ["--example", "flights-by-route", "--estimators", "mrp", "--seed", 1, "--covariates"]
    spaced, tight = (as_json("compare", *given, x) for x in ("carrier, month", "carrier,month"))
    assert spaced == tight


def test_a_domain_measure_needs_a_difference(counts):
    output = run("compare", counts, "--by", "region", "--domain-measure", "ratio")
    assert "--domain-measure needs --difference" in output.stderr


def test_every_keyword_is_an_option():
    def keywords(*functions):
        every = (each for f in functions for each in signature(f).parameters.values())
        return {each.name for each in every if each.kind == each.KEYWORD_ONLY}

    shared = (gp.compare, gp.read_strata)
    for name, own in (("compare", [gp.read_attempts]), ("contrast", [gp.contrast, gp.read_arms])):
        offered = {option.name for option in main.commands[name].params}
        assert keywords(*shared, *own) - offered == {"prior", "progress", "rng"}


def test_the_reports_words_and_leading_row(counts, tmp_path):
    page, rows = tmp_path / "page.html", ["--estimators", "naive,gmle"]
    words = ["--title", "Turnout", "--outcome-label", "voted"]
    done = run("compare", counts, *rows, *words, "--leading", "naive", "--ladder", "--report", page)
    assert "The naive row under each assumption" in done.stdout
    for phrase in ("<title>Turnout<", "share of “voted”", "the row “naive”"):
        assert phrase in page.read_text("utf-8")
    assert "need --report" in run("compare", counts, *words).stderr
    assert "--leading must be among" in run("compare", counts, *rows, "--leading", "x").stderr


def test_ladder_and_tipping_point(counts):
    flags = ("--no-posterior", "--by", "region", "--ladder", "--tipping-point", 0.95)
    result = gp.compare(gp.read_strata(counts), by="region", posterior=False)
    printed = as_json("compare", counts, *flags)
    assert [rung["low"] for rung in printed["ladder"]] == result.ladder()["low"].tolist()
    assert printed["tipping_point"][0]["high"] == "inf"
    assert [row["domain"] for row in printed["domain_tipping_points"]] == ["north", "south"]
    assert "Manski" in run("compare", counts, *flags).stdout
    as_csv = run("compare", counts, *flags, "--format", "csv")
    assert ("Manski" in as_csv.stdout, "Manski" in as_csv.stderr) == (False, True)


def test_contrast_from_one_file(tmp_path):
    people, path = gp.datasets.nhefs(), tmp_path / "people.csv"
    people.to_csv(path, index=False)
    printed = as_json(
        *("contrast", path, "--treatment", "qsmk", "--outcome", "death", "--strata", "sex,race"),
        *("--estimators", "naive", "--measure", "ratio", "--treated-odds-ratio", 2),
    )
    arms = gp.read_arms(people, treatment="qsmk", outcome="death", strata=["sex", "race"])
    result = gp.contrast(*arms, estimators=["naive"], measure="ratio", odds_ratio={"treated": 2})
    assert printed["estimates"] == result.table.to_dict("index")
    assert "--outcome is needed" in run("contrast", path, "--treatment", "qsmk").stderr
    assert "give either one FILE and --treatment" in run("contrast", path).stderr


def test_call_backs_from_a_file(tmp_path):
    path = tmp_path / "calls.csv"
    path.write_text("calls,answer\n" + "1,1\n1,0\n2,1\n3,\n" * 10)
    flags = ("--attempts", "calls", "--outcome", "answer", "--no-posterior")
    facts = as_json("compare", path, *flags, "--max-attempts", 3)["data"]
    assert (facts["model"], facts["empty_share"]) == ("repeated attempts, censored", 0.25)
    assert "--max-attempts is needed" in run("compare", path, *flags).stderr
    assert "--size does not apply" in run("compare", path, *flags, "--size", "N").stderr


def test_a_frame_may_be_several_margins(tmp_path):
    texts = {
        "people": "age,sex,y\n" + "young,f,1\nyoung,m,1\nold,f,0\nold,m,0\n" * 5,
        "age": "age,N\nyoung,800\nold,200\n",
        "sex": "sex,N\nf,500\nm,500\n",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.csv").write_text(text)
    printed = as_json(
        *("compare", tmp_path / "people.csv", "--outcome", "y", "--strata", "age,sex"),
        *("--frame", tmp_path / "age.csv", "--frame", tmp_path / "sex.csv", "--size", "N"),
        *("--estimators", "raking"),
    )
    assert printed["estimates"]["raking"]["estimate"] == pytest.approx(0.8)


def test_a_label_that_the_output_cannot_encode(tmp_path):
    path, saved = tmp_path / "towns.csv", tmp_path / "towns.nc"
    path.write_text("town,x,k\nŁódź,1,2\nOslo,2,5\n", encoding="utf-8")
    flags = ["--by", "town", "--estimators", "naive", "--save", str(saved)]
    output = CliRunner(charset="cp1252").invoke(main, ["compare", str(path), *flags])
    assert "\\u0141ód\\u017a" in output.stdout
    assert "Łódź" in gp.load(saved).domains


def test_an_output_that_cannot_be_written_is_found_before_the_fit(counts, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(13, "Permission denied")

    # Permissions do not bind a superuser, so the refusal is staged.
    monkeypatch.setattr(Path, "touch", refuse)
    output = run("compare", counts, "--no-posterior", "--save", tmp_path / "result.nc")
    assert (output.exit_code, output.stdout) == (1, "")
    assert "Permission denied" in output.stderr


def test_election88_from_its_two_files(real_table):
    folder = os.environ["GMLE_PPL_REFERENCE_DATA"]
    output = run(
        *(
            "compare",
            f"{folder}/election88_distinct.csv",
            "--frame",
            f"{folder}/election88_frame.csv",
        ),
        *("--outcome", "bush", "--strata", "state,age,edu,female,black", "--size", "N"),
        *("--by", "black", "--no-posterior", "--format", "json"),
    )
    result = json.loads(output.stdout)
    assert result["estimates"]["gmle"]["estimate"] == pytest.approx(0.537, abs=0.02)
    black = result["domains"][1]
    people = real_table("election88_distinct").query("black == 1")["bush"].dropna()
    assert black["data"]["observations"] == len(people)
    assert black["data"]["raw_proportion"] == pytest.approx(people.mean())
    rows = black["estimates"]
    assert rows["gmle"]["estimate"] == pytest.approx(rows["mrp"]["estimate"], abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pandas", "scipy"}),
        (
            ["compare", "--example", "tel-aviv", "--no-posterior"],
            {"pymc", "numba", "xarray", "matplotlib", "scipy.stats"},
        ),
    ],
)
def test_nothing_heavy_is_imported_without_need(arguments, unwanted):
    script = (
        f"import sys; from gmle_ppl.cli import main; main({arguments}, standalone_mode=False); "
        "print(*sys.modules)"
    )
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(output.stdout.split())


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_leaves_no_workers():
    command = [
        sys.executable,
        "-m",
        "gmle_ppl",
        "reproduce",
        "--repetitions",
        "20000",
        "--jobs",
        "2",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            parent = psutil.Process(process.pid)
            while sum(child.cpu_times().user > 1.5 for child in parent.children()) < 2:
                assert process.poll() is None
                time.sleep(0.1)
            workers = parent.children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(60) != 0
        finally:
            process.kill()
    survivors = psutil.wait_procs(workers, timeout=5)[1]
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in survivors)
