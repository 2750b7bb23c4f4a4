"""The paper's theorems and examples."""

import numpy as np
import pytest

import gmle_ppl as gp
from tests.oracles import cell_likelihood


def test_theorem_1_error_shrinks_in_model_ii():
    rng = np.random.default_rng(1)

    def error(strata):
        kind = rng.integers(2, size=strata)
        trials = rng.poisson(np.array([3, 1.5])[kind])
        sample = gp.Strata(rng.binomial(trials, np.array([0.1, 0.6])[kind]), trials)
        return gp.fit_gmle(sample, method="exact").estimate - 0.35

    small, medium, large = (
        np.mean([abs(error(n)) for _ in range(12)]) for n in (100, 3000, 90_000)
    )
    assert large < medium / 2 < small / 4


def test_theorem_2_estimate_is_the_mean_of_posterior_means(paper_strata):
    fit = gp.fit_gmle(paper_strata, method="exact")
    weights, rate, p = (a.values for a in (fit.mixing, fit.mixing["rate"], fit.mixing["p"]))
    likelihood, _, index = cell_likelihood(paper_strata, rate, p)
    by_bayes_rule = (likelihood @ (weights * p**2) / (likelihood @ weights))[index]
    assert fit.expect(lambda atoms: atoms["p"] ** 2) == pytest.approx(
        by_bayes_rule.mean(), abs=1e-7
    )
    assert fit.posterior_means(lambda atoms: atoms["p"] ** 2) == pytest.approx(
        by_bayes_rule, abs=1e-5
    )


def test_theorem_3_exponential_family_mean_is_the_sample_mean():
    # On a grid the theorem holds up to the spacing, which refinement makes small.
    rng = np.random.default_rng(2)
    values, events = rng.normal(rng.choice([0, 3], 400)), rng.poisson(rng.choice([2, 9], 400))
    successes = rng.binomial(12, rng.choice([0.2, 0.7], 400))
    for sample, mean in (
        (gp.NormalMeans(values), values.mean()),
        (gp.PoissonCounts(events), events.mean()),
        (gp.BinomialCounts(successes, 12), successes.mean() / 12),
    ):
        assert gp.fit_gmle(sample, method="exact").estimate == pytest.approx(mean, abs=1e-3)


def test_theorem_4_error_shrinks_with_fixed_parameters():
    rng = np.random.default_rng(3)

    def error(units):
        theta = np.linspace(0, 2, units) ** 2
        fit = gp.fit_gmle(gp.NormalMeans(rng.normal(theta), bounds=(0, 4)), method="exact")
        return fit.expect(lambda atoms: np.cos(atoms["theta"])) - np.cos(theta).mean()

    small, large = (np.mean([abs(error(n)) for _ in range(10)]) for n in (30, 3000))
    assert large < small / 3


def test_example_1_is_not_identified():
    strata = gp.Strata([1] * 25 + [0] * 75, [1] * 50 + [0] * 50, invited=1)
    fit = gp.fit_gmle(strata, method="exact")
    assert fit.log_likelihood == pytest.approx(50 * np.log(0.25) + 50 * np.log(0.5))
    strict = fit.identified_range(drop=0)
    assert (strict.low, strict.high) == pytest.approx((0.25, 0.75), abs=1e-4)
    # A drop of 0.25 is 0.71 standard errors of the share of observed successes.
    usual, margin = fit.identified_range(), 0.71 * np.sqrt(0.25 * 0.75 / 100)
    assert (usual.low, usual.high) == pytest.approx((0.25 - margin, 0.75 + margin), abs=0.007)


def test_example_2_has_one_mean_but_many_maximisers():
    fit = gp.fit_gmle(gp.BinomialCounts([0, 1] * 50, 1), method="exact")
    mean, square = (fit.identified_range(eta=eta, drop=0) for eta in (None, lambda a: a["p"] ** 2))
    assert (mean.low, fit.estimate, mean.high) == pytest.approx([0.5] * 3, abs=1e-4)
    assert (square.low, square.high) == pytest.approx((0.25, 0.5), abs=2e-4)
