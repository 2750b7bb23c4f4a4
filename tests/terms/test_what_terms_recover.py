"""Each kind of term, on simulated data whose answer is wrong without it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gmle_ppl as gp
from gmle_ppl.baselines.mrp import fit_mrp
from gmle_ppl.terms.building import build_terms

FITS = pytest.mark.parametrize("fit", [fit_mrp, gp.fit_gmle])


def draw(rng, link, trials, **columns):
    trials = np.broadcast_to(trials, link.shape)
    return gp.Strata(rng.binomial(trials, expit(link)), trials, **columns)


def errors(fit, link, domains):
    target = fit.sample.target.replace(domains=domains)
    return fit.estimates(target, 1.0) - target.average(expit(link))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@FITS
def test_by_covers_areas_that_a_formula_leaves_out(fit):
    rng, (state, sex, _) = np.random.default_rng(0), np.indices((200, 2, 3)).reshape(3, -1)
    z = rng.normal(size=state.size)
    link = rng.normal(0, 0.6, 200)[state] + 0.4 * sex + 0.3 * z
    strata = draw(rng, link, rng.poisson(5, z.size), keys={"state": state, "sex": sex, "z": z})
    states = strata.target.replace(domains=state)
    _, low, high = fit(strata.specify(covariates="sex + z", by=["state"])).summarise(states)
    truth = states.average(expit(link))
    assert np.mean((low < truth) & (truth < high)) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)


@FITS
@pytest.mark.parametrize("formula", ["vote + (1|state)", "log(vote) + (1|state)"])
@pytest.mark.parametrize("blank", [np.nan, None, "(missing)"])
def test_a_blank_leaves_a_predictor_numeric(fit, formula, blank):
    rng, state = np.random.default_rng(1), np.arange(50).repeat(4)
    vote = np.append(rng.uniform(0.35, 0.65, 49), 0.2)[state]
    link = 6 * (vote - 0.5) if formula.startswith("vote") else 3 * np.log(2 * vote)
    keys = {"state": state, "vote": np.where(state == 0, blank, vote.astype(object))}
    strata = draw(rng, link, 20 * (state < 49), keys=keys)
    # The unsampled state has p under 0.15, and the others average 0.5.
    assert abs(errors(fit(strata.specify(covariates=formula)), link, state)[-1]) < 0.06


@FITS
def test_a_continuous_confounder_with_a_tie_is_adjusted_for(fit):
    rng = np.random.default_rng(2)
    z = rng.normal(size=2000)
    z[1] = z[0]
    treated, estimates = rng.random(2000) < expit(1.5 * z), []
    for arm in (treated, ~treated):
        estimates.append(fit(draw(rng, 1.5 * z, 1 * arm, invited=1, keys={"z": z})).estimate)
    # The crude difference is 0.28, and the adjusted one has a standard error of 0.025.
    assert estimates[0] - estimates[1] == pytest.approx(0, abs=0.075)


@FITS
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("strata_a_level", [1, 10])
def test_unsampled_levels_of_an_ordered_key_follow_the_trend(fit, ordered, strata_a_level):
    rng, level = np.random.default_rng(3), np.arange(8).repeat(strata_a_level)
    key = pd.Categorical.from_codes(level, list("zyxabcwd"), ordered=True) if ordered else level + 1
    link = 0.6 * (level - 3.5)
    strata = draw(rng, link, 400 // strata_a_level * (level < 6), keys={"key": key})
    # The last two have p of 0.82 and 0.89, and the others average 0.37.
    assert np.abs(errors(fit(strata.specify(by=["key"])), link, level)[-2:]).max() < 0.06


@pytest.mark.parametrize("covariates", [None, "g + log(size)"])
def test_mrp_follows_size_in_a_quota_sample(covariates):
    rng = np.random.default_rng(4)
    size = rng.lognormal(6, 1, 400)
    link = np.log(size) - 6
    strata = draw(rng, link, 10, size=size, keys={"g": np.arange(400) % 2})
    estimate = fit_mrp(strata.specify(covariates=covariates)).estimate
    # The respondents average 0.5 and the population 0.7.
    assert estimate == pytest.approx(np.average(expit(link), weights=size), abs=0.03)


def test_the_bend_follows_p_where_it_turns_with_size():
    rng = np.random.default_rng(5)
    size = rng.lognormal(6, 1.2, 1000)
    link = 1.2 * np.abs(np.log(size) - 6) - 1
    largest = (size > np.quantile(size, 0.9)).astype(int)
    # A line in log size puts the largest tenth of the strata at 0.52, for 0.85.
    assert abs(errors(fit_mrp(draw(rng, link, 4, size=size)), link, largest)[1]) < 0.06


def test_a_far_predictor_does_not_decide_its_unsampled_area():
    rng, area = np.random.default_rng(6), np.arange(300).repeat(2)
    density = np.append(rng.lognormal(0, 1, 299), 60)[area]
    link = 0.4 * np.log(density) - 2
    strata = draw(rng, link, 20 * (area < 299), keys={"area": area, "density": density})
    fits = fit_mrp(strata), fit_mrp(strata.specify(covariates="density + (1|area)"))
    # The area's p is 0.41. A formula's slope, whose score has no bound, puts it at 1.00.
    bounded, unbounded = (abs(errors(fit, link, area)[-1]) for fit in fits)
    assert bounded < unbounded - 0.15


def test_composition_predicts_areas_from_who_lives_there():
    rng, (area, group) = np.random.default_rng(7), np.indices((100, 2)).reshape(2, -1)
    share = rng.uniform(0.1, 0.9, 100)[area]
    size, link = 1000 * np.where(group, share, 1 - share), 0.5 * group + 2 * (share - 0.5)
    keys = {"area": area.astype(str), "group": group}
    strata = draw(rng, link, rng.poisson(size / 50), size=size, keys=keys)
    fits = fit_mrp(strata), fit_mrp(strata.specify(covariates="area + group"))
    ours, without = (rms(errors(fit, link, area)) for fit in fits)
    assert ours < 0.7 * without


def test_wide_keys_do_not_describe_each_other():
    rng = np.random.default_rng(8)
    keys = {
        name: rng.integers(levels, size=5000)
        for name, levels in zip("abc", (1000, 900, 3), strict=True)
    }
    strata = draw(rng, np.zeros(5000), 1, size=rng.uniform(1, 2, 5000), keys=keys)
    terms = build_terms(strata).outcome
    assert [term.width for term in terms if term.kind == "composition"] == [4, 4]
