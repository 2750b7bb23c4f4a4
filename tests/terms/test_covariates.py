"""Which terms the keys give, and what they do for the GMLE."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gmle_ppl as gp
from gmle_ppl.baselines.mrp import fit_mrp


def poll(rng, selection=0.0, spread=0.2):
    """30 areas by 3 ages by 4 groups. Log response follows a cell's own effect by `selection`."""
    keys = pd.MultiIndex.from_product([range(30), list("abc"), list("wxyz")])
    keys = keys.to_frame(index=False, name=["area", "age", "group"])
    codes = [pd.factorize(keys[name])[0] for name in keys]
    effects = [rng.normal(0, 0.4, code.max() + 1) for code in codes]
    link = sum(effect[code] for effect, code in zip(effects, codes, strict=True))
    link += (own := rng.normal(0, spread, 360))
    size = rng.lognormal(6, 0.6, 360)
    trials = rng.poisson(2.5 * size / size.mean() * np.exp(selection * own))
    keys["area"] = keys["area"].map("area {:02}".format)
    strata = gp.Strata(rng.binomial(trials, expit(link)), trials, size=size, keys=keys)
    return strata, strata.target.replace(domains=codes[0]), expit(link)


def test_areas_are_covered_at_about_mrps_width_and_far_better_than_without_covariates():
    rng, rows = np.random.default_rng(1), []
    for _ in range(12):
        strata, areas, p = poll(rng)
        truth, fit = areas.average(p), gp.fit_gmle(strata)
        estimate, low, high = fit.summarise(areas)
        usual = fit_mrp(strata).summarise(areas)
        blind = gp.fit_gmle(strata, covariates=[]).estimates(areas, 1.0)
        errors = [np.mean((each - truth) ** 2) for each in (estimate, usual.estimate, blind)]
        widths = np.mean(high - low) / np.mean(usual.high - usual.low)
        rows.append([*errors, np.mean((low < truth) & (truth < high)), widths])
        shares = np.bincount(areas.domains, strata.size) / strata.size.sum()
        assert shares @ estimate == pytest.approx(fit.estimate)
    ours, mrp, blind, coverage, widths = np.mean(rows, axis=0)
    assert ours < 1.1 * mrp
    assert ours < 0.8 * blind
    assert coverage > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 360)
    assert widths < 1.3


def test_response_corrects_a_bias_that_mrp_keeps():
    rng, errors = np.random.default_rng(2), []
    for _ in range(12):
        strata, areas, p = poll(rng, selection=1.0, spread=0.8)
        fits = gp.fit_gmle(strata), fit_mrp(strata)
        errors.append([np.mean((f.estimates(areas, 1.0) - areas.average(p)) ** 2) for f in fits])
    ours, mrp = np.sqrt(np.mean(errors, axis=0))
    assert ours < 0.85 * mrp


def test_a_level_of_all_successes_and_nested_keys_are_no_trouble():
    strata, areas, _ = poll(np.random.default_rng(3))
    successes = np.where(strata.keys["age"] == "a", strata.trials, strata.successes)
    keys = strata.keys | {"region": areas.domains // 10}
    fit = gp.fit_gmle(strata.replace(successes=successes, keys=keys, covariates=None))
    assert fit.converged
    assert 0.97 < fit.posterior_means()[strata.keys["age"] == "a"].mean() < 1
    assert fit.effects().loc["age", "p"].idxmax() == "a"


def test_the_mixing_has_the_estimate_as_its_mean():
    fit = gp.fit_gmle(poll(np.random.default_rng(4))[0])
    assert float((fit.mixing * fit.mixing["p"]).sum()) == pytest.approx(fit.estimate)
    assert fit.expect(lambda atoms: atoms["p"]) == pytest.approx(fit.estimate)
