from copy import copy
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import gmle_ppl as gp
from gmle_ppl.comparison import checks
from gmle_ppl.gmle.profile_curve import profile_curve


def by_name(result):
    return {check.name: check for check in checks.run_checks(result)}


def test_a_flat_likelihood_is_flagged_and_a_peaked_one_is_not(example_one):
    flat = by_name(example_one)
    assert flat["Identification"].verdict == flat["Unobserved share"].verdict == "caution"
    assert "from 0.248 to 0.752" in flat["Identification"].sentence
    full = by_name(gp.compare(gp.datasets.tel_aviv_style(), posterior=False))
    assert {check.verdict for check in full.values()} == {"pass"}


def test_a_wrong_sampling_model_is_flagged():
    # K is always 4, which no mixture of Poisson distributions can explain.
    successes = np.random.default_rng(1).binomial(4, 0.3, 60)
    wrong = by_name(gp.compare(gp.Strata(successes, [4] * 60), rng=1))
    assert wrong["GMLE fit to the cell frequencies"].verdict == "caution"
    assert wrong[checks.PREDICTION].verdict == "caution"
    right = by_name(gp.compare(gp.Strata(successes, [4] * 60, invited=4), posterior=False))
    assert right["GMLE fit to the cell frequencies"].verdict == "pass"


def test_unfinished_computations_fail(unconverged, by_domain):
    found = by_name(unconverged)
    assert found["Posterior sampling"].verdict == "fail"
    assert unconverged.posterior.problems[0] in found["Posterior sampling"].sentence
    assert found[checks.PRIOR_SENSITIVITY].verdict == "not run"

    part = by_domain.domains["_low"]
    stalled = copy(part.gmle)
    stalled.converged = False
    part = replace(part, gmle=stalled)
    assert by_name(part)["GMLE optimum"].verdict == "fail"
    domains = by_name(replace(by_domain, domains={**by_domain.domains, "_low": part}))[
        "Domain fits"
    ]
    assert (domains.verdict, domains.sentence) == ("fail", "Not converged in: _low.")


def test_disagreement_and_dependence_on_the_prior_are_flagged(result, monkeypatch):
    far = {"high centre": gp.DPPrior(p_centre=3, p_spread=0.05, slope=0)}
    sensitivity = partial(result.posterior.sensitivity, far)
    monkeypatch.setitem(vars(result.posterior), "sensitivity", sensitivity)
    table = result.table.copy()
    table.loc["gmle", "estimate"] = table.loc["posterior", "high"] + 0.01
    found = by_name(replace(result, table=table))
    assert found["GMLE against posterior"].verdict == "caution"
    assert found[checks.PRIOR_SENSITIVITY].verdict == "caution"
    assert "'high centre'" in found[checks.PRIOR_SENSITIVITY].sentence


def test_a_perfect_fit_gives_back_the_observed_frequencies(example_one):
    outcomes = checks.outcome_frequencies(example_one.gmle)
    assert outcomes["observed"].to_dict() == {
        "0 of 0": 500,
        "0 of 1": 250,
        "1 of 1": 250,
        "other": 0,
    }
    for table in (outcomes, checks.cell_frequencies(example_one.gmle)):
        np.testing.assert_allclose(table["fitted"], table["observed"], atol=0.5)


def test_fitted_frequencies_count_every_stratum_of_every_size():
    rng = np.random.default_rng(1)
    size = rng.lognormal(3, 1, 400)
    trials = rng.poisson(size / 20)
    fit = gp.fit_gmle(gp.Strata(rng.binomial(trials, 0.3), trials, size=size))
    assert len(fit.bands) > 1
    assert checks.outcome_frequencies(fit) is None
    np.testing.assert_allclose(checks.cell_frequencies(fit).sum(), 400)


@pytest.mark.parametrize(("width", "places"), [(0.3, 3), (0.02, 3), (0.004, 4), (0.00005, 6)])
def test_narrow_intervals_get_more_decimals(width, places):
    assert checks.decimals(pd.DataFrame({"low": [0, 0.5], "high": [1, 0.5 + width]})) == places


def test_the_profile_curve_of_single_trials_is_the_binomial_likelihood():
    fit = gp.fit_gmle(gp.BinomialCounts([1] * 30 + [0] * 70, [1] * 100))
    values, height = profile_curve(partial(fit.space.profile_interval, itemgetter("p")))
    np.testing.assert_allclose(
        height, binom.pmf(30, 100, values) / binom.pmf(30, 100, 0.3), atol=0.01
    )
    assert height[[0, -1]].max() < 0.01
