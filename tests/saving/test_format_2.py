"""Files of format 2 say what they said to the code that wrote them: see make_format_2.py."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gmle_ppl as gp
from gmle_ppl.gmle import normal_fit, space

FIXTURES = Path(__file__).parent.parent / "fixtures"
NAMES = [path.stem for path in sorted(FIXTURES.glob("format_2*.nc"))]


@cache
def load(name):
    return gp.load(FIXTURES / f"{name}.nc")


def moments(fit):
    return [(fit.mixing * fit.mixing[name] ** 2).sum() for name in ("rate", "p")]


def assert_posterior(fit, recorded):
    np.testing.assert_array_equal(fit.trace["posterior"]["mean_p"], recorded["draws"])
    weights = fit.trace["mixture"]["weight"].mean(("chain", "draw"))
    np.testing.assert_allclose(weights, recorded["weights"], rtol=1e-5)
    # This rests on every atom, effect and floor, and has no Monte Carlo error.
    ours = fit.log_likelihood().mean(("chain", "draw"))
    np.testing.assert_allclose(ours, recorded["log_likelihood"], rtol=1e-5, atol=1e-7)
    # Both versions draw each stratum's p 10,000 times, with an error of at most 0.5 / 100.
    repeated = type(fit)(fit.problem.model, fit.trace.isel(draw=np.arange(5000) % 10))
    np.testing.assert_allclose(repeated.posterior_means(), recorded["means"], atol=4 * 0.005)
    np.testing.assert_allclose(moments(repeated), recorded["moments"], rtol=0.03)


def assert_fit(fit, recorded):
    if "effects" in recorded:
        np.testing.assert_allclose(fit.effects(), recorded["effects"], rtol=1e-5, atol=1e-6)
    if "draws" in recorded:
        return assert_posterior(fit, recorded)
    # An odds ratio is applied by the installed version. For a model that is the same rule, but for
    # a lower bound that the old code set to each stratum's variance. A direct row's is another.
    ignorable = fit.sample.spec.odds_ratio == (1, 1)
    if ignorable or fit.pools_strata:
        error = 0 if ignorable else 1e-4
        np.testing.assert_allclose(fit.estimate, recorded["estimate"], rtol=1e-8, atol=error)
        np.testing.assert_allclose(fit.posterior_means(), recorded["means"], rtol=1e-8, atol=error)
    if "moments" in recorded:
        np.testing.assert_allclose(moments(fit), recorded["moments"], rtol=1e-8)
        np.testing.assert_allclose(fit.log_likelihood, recorded["log_likelihood"], rtol=1e-8)


def assert_result(result, recorded):
    assert result.heading == recorded["heading"]
    for name in {"table", "domain_table"} & set(recorded):
        table = pd.DataFrame.from_dict(recorded[name], "tight")
        pd.testing.assert_frame_equal(getattr(result, name), table, check_exact=True)
    for name, arm in recorded.get("arms", {}).items():
        assert_result(result.arms[name], arm)
    for row, answers in recorded.get("fits", {}).items():
        assert_fit(result.fits[row], answers)


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_prints_and_saves_again_with_no_new_fit(name, round_trip, monkeypatch):
    monkeypatch.setattr(normal_fit, "_fit", None)
    monkeypatch.setattr(space, "solve_anchored", None)
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    assert_result(load(name), recorded)
    assert_result(round_trip(load(name)), recorded)
    assert "earlier version" in repr(load(name))


@pytest.mark.parametrize("name", ["format_2", "format_2_contrast", "format_2_own_rows"])
def test_it_reports(name):
    assert "earlier version" in load(name).to_html()


@pytest.mark.parametrize("plot", ["domains", "effects", "estimates", "mixing", "trace"])
def test_it_plots(plot):
    ax = Figure().subplots()
    getattr(gp.plots, plot)(load("format_2_covariates"), ax=ax)
    assert ax.has_data()


def test_the_fits_give_the_stored_domains():
    result = load("format_2_covariates")
    for row in ("raking", "mrp", "gmle"):
        stored = result.domain_table.xs(row, level="estimator")["estimate"]
        again = [domain.fits[row].estimate for domain in result.domains.values()]
        np.testing.assert_allclose(again, stored, rtol=1e-8)


def test_a_stored_ladder_is_shown_and_a_new_interval_is_the_installed_versions():
    result = load("format_2")
    estimate, low, high, _ = result.table.loc["gmle"]
    assert [estimate, low, high] in result.shown_ladder.to_numpy().tolist()
    today = gp.compare(result.sample, estimators=["mrp", "gmle"], confidence_level=0.8)
    for row in today.fits:
        ours = result.interval(0.8, row)
        assert ours.estimate == pytest.approx(result.table.loc[row, "estimate"])
        assert [ours.low, ours.high] == pytest.approx(list(today.table.loc[row, ["low", "high"]]))


def test_a_users_checks_and_labels_come_back():
    result = load("format_2_own_rows")
    (check,) = result.fits["shrunk"].checks(0)
    assert (check.name, check.misfit) == ("Mine", True)
    assert check.table["k"].to_dict() == {"a": 1, "b": 2}
    assert list(result.domains) == ["east\xa0end", "west"]
    assert result.failed == ["broken"]
