"""Inputs on which a plausible model goes wrong, each with the answer that it should give."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import gmle_ppl as gp
from gmle_ppl.simulation import paper_designs


def by_domain(result, row="gmle"):
    return result.domain_table.xs(row, level="estimator")


def test_areas_that_were_not_surveyed_get_the_others_level():
    rng, (area, age) = np.random.default_rng(0), np.divmod(np.arange(1250), 25)
    score = (age - 12) / 7.2
    trials = rng.poisson(4 * np.exp(0.6 * score)) * (area >= 15)
    keys = {"area": [f"a{code:02}" for code in area], "age": [f"g{code:02}" for code in age]}
    successes = rng.binomial(trials, expit(0.6 * score))
    strata = gp.Strata(successes, trials, size=np.full(1250, 1000), keys=keys)
    result = gp.compare(strata, by="area", estimators=["gmle"])
    # Four standard errors of the mean of the 3,500 answers.
    assert by_domain(result)["estimate"].iloc[:15].mean() == pytest.approx(0.5, abs=0.035)
    assert result.gmle.estimate == pytest.approx(0.5, abs=0.035)


def test_states_left_out_of_a_panel_are_predicted_as_mrp_predicts_them(real_table):
    cells = real_table("populations/cces16_attrition")
    keys = cells.iloc[:, : cells.columns.get_loc("N")]
    kept = ~keys.iloc[:, 0].isin(["OH", "PA", "Ohio", "Pennsylvania"])
    strata = gp.Strata(cells["X"] * kept, cells["K"] * kept, cells["N"], cells["N"], keys=keys)
    result = gp.compare(strata, by=keys.columns[0], estimators=["gmle", "mrp"])
    unseen = by_domain(result)["observations"] == 0
    ours, mrp = (by_domain(result, row)["estimate"][unseen] for row in ("gmle", "mrp"))
    assert unseen.sum() == 2
    assert ours.to_numpy() == pytest.approx(mrp.to_numpy(), abs=0.03)


def test_a_coin_flip_as_a_key_changes_nothing():
    rng = np.random.default_rng(1)
    for _ in range(5):
        strata = paper_designs(4)[1].draw(rng)
        flipped = strata.replace(keys={"coin": rng.choice(["h", "t"], 1000)}, covariates=None)
        # A tenth of the estimate's own standard error.
        assert gp.fit_gmle(flipped).estimate == pytest.approx(
            gp.fit_gmle(strata).estimate, abs=0.002
        )


def test_a_distinctive_group_is_not_pulled_to_the_rest():
    rng, level, rows = np.random.default_rng(2), np.arange(16 * 35) // 35, []
    for _ in range(20):
        trials = rng.poisson(np.where(level == 0, 1, 4))
        successes = rng.binomial(trials, np.where(level == 0, 0.9, 0.3))
        strata = gp.Strata(successes, trials, keys={"group": [f"g{code:02}" for code in level]})
        rows.append(
            np.array(gp.fit_gmle(strata).summarise(strata.target.replace(domains=level)))[:, 0]
        )
    estimate, low, high = np.transpose(rows)
    assert estimate.mean() > 0.82
    assert np.sum((low < 0.9) & (high > 0.9)) >= stats.binom.ppf(0.002, 20, 0.95)


def test_people_listed_twice_do_not_flatten_a_groups_effect(real_table):
    polls, frame = real_table("election88_polls"), real_table("election88_frame")
    strata = gp.read_strata(polls, outcome="bush", strata=list(frame)[:-1], frame=frame, size="N")
    result = gp.compare(strata, by="black", estimators=["gmle"])
    assert by_domain(result)["estimate"].iloc[1] == pytest.approx(0.215, abs=0.025)


def test_one_person_too_many_for_a_stratum_barely_moves_the_bounds():
    fits, tight = (
        gp.compare(
            gp.Strata([40, 40, 1], [100, 100, 3], size=[200, 200, last]), estimators=["gmle"]
        )
        for last in (3, 2)
    )
    assert tight.tipping_point(0.5).estimate == pytest.approx(
        fits.tipping_point(0.5).estimate, rel=0.02
    )
    bounds = [result.ladder(floors=False).iloc[0].to_numpy() for result in (fits, tight)]
    assert bounds[1] == pytest.approx(bounds[0], abs=0.005)
    assert any("more observations" in note for note in tight.notes)


@pytest.mark.parametrize("scale", [1e-3, 0.1])
def test_sizes_that_are_shares_or_percentages_count_nobody_as_observed(scale):
    strata = gp.Strata([40, 40], [300, 300], size=np.array([400, 600]) * scale)
    assert not strata.observed_share.any()
    with pytest.raises(ValueError, match="head counts"):
        strata.specify(target="finite")


def test_the_papers_recipe_gives_shares_that_add_up_when_sizes_vary(real_table):
    cells, rng = real_table("populations/ces20_religion_cat"), np.random.default_rng(3)
    people = cells.filter(like="X_").to_numpy()
    drawn = rng.multinomial(1500, people.ravel() / people.sum()).reshape(people.shape)
    fits = [
        gp.fit_gmle(gp.Strata(x, drawn.sum(axis=1), size=cells["N"]), method="em") for x in drawn.T
    ]
    assert sum(fit.estimate for fit in fits) == pytest.approx(1, abs=0.05)


def test_respondents_without_a_frame_stand_for_themselves():
    answers = np.repeat([1, 0, 1, 0], [180, 720, 90, 10])
    rows = pd.DataFrame({"y": answers, "group": np.repeat(["a", "b"], [900, 100])})
    table = gp.compare(gp.read_strata(rows, outcome="y", strata="group"), posterior=False).table
    assert table["estimate"].to_numpy() == pytest.approx(0.27, abs=0.003)


def test_an_infinite_penalty_returns_the_normal(binomial_strata):
    fit = gp.fit_gmle(binomial_strata, penalty=np.inf)
    normal, weights = fit.space.normal, fit.solver_weights
    links = np.array(
        [logit(nodes.clip(1e-9, 1 - 1e-9)) for nodes in fit.layout.grid.atoms.values()]
    )
    assert links @ weights == pytest.approx(normal.intercepts, abs=0.01)
    assert np.cov(links, aweights=weights, ddof=0) == pytest.approx(
        normal.root @ normal.root.T, abs=0.02
    )
    assert gp.fit_gmle(binomial_strata, penalty=1e7).estimate == pytest.approx(
        fit.estimate, abs=1e-4
    )


def test_very_large_strata_are_not_rounded_to_the_grid():
    rng = np.random.default_rng(4)
    for _ in range(4):
        trials, size = rng.poisson(50_000, 200), rng.lognormal(0, 2, 200)
        strata = gp.Strata(rng.binomial(trials, rng.beta(1, 2, 200)), trials, 10**5, size)
        raw = gp.naive(strata)
        assert gp.fit_gmle(strata).estimate == pytest.approx(raw.estimate, abs=raw.width / 4)


def test_mrp_gives_an_area_its_own_effect_when_it_is_one_stratum():
    p = np.linspace(0.2, 0.8, 30)
    strata = gp.Strata(np.rint(500 * p), np.full(30, 500), keys={"area": [f"a{x:.2f}" for x in p]})
    result = gp.compare(strata, by="area", estimators=["mrp"])
    assert by_domain(result, "mrp")["estimate"].to_numpy() == pytest.approx(p, abs=0.01)


def test_the_recipes_interval_is_stretched_to_hold_its_own_estimate():
    # The recipe has no terms, so it puts a punctual carrier above the model's whole interval.
    result = gp.compare(
        gp.datasets.flights_by_route(), by="carrier", estimators=["gmle", "gmle_em"]
    )
    default, recipe = (by_domain(result, row).loc["US"] for row in ("gmle", "gmle_em"))
    assert recipe["high"] == recipe["estimate"] > default["high"] + 0.01
    assert recipe["low"] == default["low"]


def test_a_million_strata_converge_under_the_constant_penalty():
    rng = np.random.default_rng(0)
    z = rng.normal(size=10**6)
    p, trials = expit(-0.8 - 0.6 * z + rng.normal(0, 0.5, z.size)), rng.poisson(5 * np.exp(0.6 * z))
    fit = gp.fit_gmle(gp.Strata(rng.binomial(trials, p), trials))
    # The naive estimate is 0.006 too low.
    assert fit.converged
    assert fit.estimate == pytest.approx(p.mean(), abs=0.002)
