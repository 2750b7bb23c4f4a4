"""Files of format 1 say what they said to the code that wrote them: see make_format_1.py."""

import json
import shutil
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gmle_ppl as gp
from gmle_ppl.gmle import normal_fit, space
from gmle_ppl.saving import file as saving_file

FIXTURES = Path(__file__).parent.parent / "fixtures"
NAMES = [path.stem for path in sorted(FIXTURES.glob("format_1*.json"))]


@cache
def load(name):
    return gp.load(FIXTURES / f"{name}.nc")


def eta(atoms):
    return atoms["p"] ** 2 / (1 + atoms["rate"])


def assert_close(ours, recorded):
    np.testing.assert_allclose(ours, recorded, rtol=1e-8)


def assert_table(table, recorded):
    pd.testing.assert_frame_equal(table, pd.DataFrame.from_dict(recorded, "tight"), atol=1e-14)


def assert_averages(fit, recorded, **tolerance):
    moments = [(fit.mixing * fit.mixing[name] ** 2).sum() for name in ("rate", "p")]
    np.testing.assert_allclose(moments, recorded["mixing_moments"], **tolerance)
    np.testing.assert_allclose(fit.posterior_means(), recorded["posterior_means"], **tolerance)
    np.testing.assert_allclose(fit.expect(eta), recorded["expect"], **tolerance)


def assert_fit(fit, recorded):
    assert_close(fit.estimate, recorded["estimate"])
    if "draws" in recorded:
        np.testing.assert_array_equal(fit.trace["posterior"]["mean_p"], recorded["draws"])
        np.testing.assert_array_equal(fit.draws, recorded["draws"])
        assert_close(fit.log_likelihood().mean(("chain", "draw")), recorded["log_likelihood"])
        assert_close(fit.diagnostics["r_hat"], recorded["diagnostics"]["r_hat"])
        return
    assert_averages(fit, recorded, rtol=1e-8)
    assert_close(fit.posterior_means(eta), recorded["eta_means"])
    assert_close(
        np.unique(fit.cell_probabilities().round(12)),
        np.unique(np.round(recorded["cell_probabilities"], 12)),
    )
    for name in ("log_likelihood", "gap", "converged"):
        assert getattr(fit, name) == recorded[name]


def assert_result(result, recorded):
    assert result.heading == recorded["heading"]
    for note in recorded["notes"]:
        assert note.removeprefix("Treated: ").removeprefix("Control: ") in result.notes
    assert_table(result.table, recorded["table"])
    if "arms" in recorded:
        assert_close(result.difference_draws, recorded["difference_draws"])
        for name, arm in result.arms.items():
            assert_result(arm, recorded["arms"][name])
        return
    assert result.sample.successes.tolist() == recorded["successes"]
    assert result.sample.trials.tolist() == recorded["trials"]
    for row, answers in recorded["fits"].items():
        assert_fit(getattr(result, row), answers)
    assert list(result.domains) == [label for label, _ in recorded["domains"]]
    for label, domain in recorded["domains"]:
        if domain is None:
            assert result.domains[label] is None
        else:
            assert_result(result.domains[label], domain)
    if result.domains:
        assert_table(result.domain_table, recorded["domain_table"])


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_prints_and_saves_again_with_no_new_fit(name, round_trip, monkeypatch):
    monkeypatch.setattr(normal_fit, "_fit", None)
    monkeypatch.setattr(space, "solve_anchored", None)
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    result = load(name)
    assert_result(result, recorded)
    assert_result(round_trip(result), recorded)
    assert "earlier version" in repr(result)


@pytest.mark.parametrize("name", ["size_bands", "contrast", "truncated"])
def test_it_reports(name):
    assert "earlier version" in load(f"format_1_{name}").to_html()


def test_it_opens_whole_after_being_saved_as_format_2():
    recorded = json.loads((FIXTURES / "format_1_size_bands.json").read_text())
    assert_result(load("format_1_as_2"), recorded)


@pytest.mark.parametrize("name", [name for name in NAMES if "contrast" not in name])
def test_a_posterior_has_the_same_strata_and_g(name):
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())["fits"]["posterior"]
    posterior = load(name).posterior
    # Each stratum's p is now drawn, where it was averaged. Repeating the 20 draws of G leaves a
    # Monte Carlo error of at most 0.5 / 100.
    repeated = type(posterior)(
        posterior.problem.model, posterior.trace.isel(draw=np.arange(5000) % 10)
    )
    assert_averages(repeated, recorded, atol=4 * 0.005, rtol=0.005)
    assert np.isfinite(posterior.prior_draws(5, rng=1)).all()


def test_separate_domains_say_why_they_have_no_differences():
    with pytest.raises(AttributeError, match="fitted alone have no difference; refit"):
        load("format_1").domains.difference("north", "south")


def test_labels_and_keys_keep_their_types():
    sample = load("format_1").sample
    assert sample.labels[2] == ("south", 1)
    assert sample.keys["region"][-1] == "west"


@pytest.mark.parametrize(
    "plot",
    [
        "cell_frequencies",
        "data",
        "domains",
        "estimates",
        "mixing",
        "rank",
        "shrinkage",
        "trace",
        "uncertainty",
    ],
)
def test_it_plots(plot):
    ax = Figure().subplots()
    getattr(gp.plots, plot)(load("format_1_size_bands"), ax=ax)
    assert ax.has_data()


def test_new_intervals_are_the_installed_versions():
    result = load("format_1_size_bands")
    today = gp.fit_gmle(result.sample._with())
    for question in ({"confidence_level": 0.8}, {"eta": eta}, {"min_rate": 1e-3}):
        ours, theirs = (fit.confidence_interval(**question) for fit in (result.gmle, today))
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high))
    ladder = result.ladder(floors=False)
    assert ladder["low"].is_monotonic_increasing
    assert ladder["estimate"].to_numpy() == pytest.approx(result.gmle.estimate)


@pytest.mark.parametrize(
    "variable", ["estimates/estimate", "sample/trials", "sample/size", "trace/posterior/mean_p"]
)
def test_a_changed_number_is_found_where_the_file_repeats_itself(variable, tmp_path):
    path = shutil.copy(FIXTURES / "format_1_unnamed_domains.nc", tmp_path)
    with h5py.File(path, "r+") as file:
        file[variable][1] += 1
    with pytest.raises(ValueError, match=r"is damaged.*disagree"):
        gp.load(path)


def test_damage_that_hangs_hdf5_is_refused(tmp_path, monkeypatch):
    content = (FIXTURES / "format_1_censored.nc").read_bytes()
    # An object of length 0 in the heap of strings makes HDF5 read it for ever.
    heap = content.index(b"GCOL") + 16
    (tmp_path / "old.nc").write_bytes(content[:heap] + bytes(512) + content[heap + 512 :])
    monkeypatch.setattr(saving_file, "SECONDS_A_PART", 0.5)
    with pytest.raises(ValueError, match="damaged"):
        gp.load(tmp_path / "old.nc")
