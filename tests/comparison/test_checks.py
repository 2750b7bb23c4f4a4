import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gmle_ppl as gp
from gmle_ppl.comparison import checks


def by_name(result, **options):
    return {check.name: check for check in checks.run_checks(result, **options)}


def test_a_flat_likelihood_is_flagged_and_a_peaked_one_is_not():
    example_one = gp.Strata([1, 0, 0, 0] * 250, [1, 1, 0, 0] * 250, 1)
    flat = by_name(gp.compare(example_one, posterior=False))
    assert flat["Identification"].verdict == flat["Unobserved share"].verdict == "caution"
    full = by_name(gp.compare(gp.datasets.tel_aviv_style(), posterior=False))
    assert {check.verdict for check in full.values()} == {"pass"}


def test_misfit_is_printed_and_is_in_the_json():
    # K is 0 or 4, which no mixture of Poisson distributions can explain.
    trials = np.repeat([0, 4], [20, 100])
    counts = np.random.default_rng(1).binomial(trials, 0.3), trials
    wrong = gp.compare(gp.Strata(*counts), posterior=False)
    (sentence,) = wrong.misfits
    assert "Poisson" in sentence
    assert sentence in repr(wrong)
    assert json.loads(wrong.to_json())["misfits"] == [sentence]
    assert not gp.compare(gp.Strata(*counts, 4), posterior=False).misfits
    arms = gp.contrast(gp.Strata(*counts, 4), gp.Strata(*counts), posterior=False)
    assert arms.misfits == (f"In the control arm: {sentence}",)


def test_a_domain_with_no_observation_is_flagged(by_area):
    assert "no observation (1)" in by_name(by_area)["Domain fits"].sentence
    found = by_name(by_area.domains[0])
    assert found["Unobserved share"].sentence.startswith("100.0%")
    assert found["GMLE optimum"] == by_name(by_area)["GMLE optimum"]


def test_disagreement_and_dependence_on_the_prior_are_flagged(monkeypatch):
    result = gp.compare(gp.datasets.tel_aviv_style().thin(0.2, rng=1), rng=1)
    far = {"high centre": gp.DPPrior(p_centre=3, p_spread=0.05, slope=0)}
    sensitivity = partial(result.posterior.sensitivity, far)
    monkeypatch.setitem(vars(result.posterior), "sensitivity", sensitivity)
    quick = by_name(result, refit=False)
    assert quick[checks.PRIOR_SENSITIVITY].verdict == "not run"
    assert quick["GMLE against posterior"].verdict == "pass"
    table = result.table.copy()
    table.loc["gmle", "estimate"] = table.loc["posterior", "high"] + 0.01
    found = by_name(replace(result, table=table))
    assert found["GMLE against posterior"].verdict == "caution"
    assert found[checks.PRIOR_SENSITIVITY].verdict == "caution"
    assert "'high centre'" in found[checks.PRIOR_SENSITIVITY].sentence


@pytest.mark.parametrize(("width", "places"), [(0.3, 3), (0.02, 3), (0.004, 4), (0.00005, 6)])
def test_narrow_intervals_get_more_decimals(width, places):
    table = pd.DataFrame({"low": [0, 0.5, np.nan], "high": [1, 0.5 + width, np.nan]})
    assert checks.decimals(table) == places
