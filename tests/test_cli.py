import io
import json
import os
import signal
import subprocess
import sys
import time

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


def test_election88_from_its_two_files(real_table):
    folder = os.environ["GMLE_PPL_REFERENCE_DATA"]
    output = run(
        *("compare", f"{folder}/election88_polls.csv", "--frame", f"{folder}/election88_frame.csv"),
        *("--outcome", "bush", "--strata", "state,age,edu,female,black", "--size", "N"),
        *("--by", "black", "--no-posterior", "--format", "json"),
    )
    result = json.loads(output.stdout)
    assert result["estimates"]["gmle"]["estimate"] == pytest.approx(0.537, abs=0.02)
    black = result["domains"][1]
    assert black["data"]["observations"] == 891
    assert black["data"]["raw_proportion"] == pytest.approx(0.215, abs=0.001)
    assert black["estimates"]["gmle"]["estimate"] == pytest.approx(0.31, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pandas", "scipy"}),
        (["compare", "--example", "tel-aviv", "--no-posterior"], {"pymc", "numba", "xarray"}),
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
