import numpy as np
import pytest
from scipy import optimize, stats

import gmle_ppl as gp
from gmle_ppl.simulation import paper_designs, run_study
from gmle_ppl.solvers.layout import NoMixtureFitsError
from tests.oracles import cell_likelihood, conic_range

DROP = stats.chi2.ppf(0.95, 1) / 2


def ends(interval):
    return interval.low, interval.high


def assert_agrees(interval, conic_ends):
    """The oracle must have solved both ends, or the test would pass on what it skipped."""
    assert np.isfinite(conic_ends).all()
    assert ends(interval) == pytest.approx(conic_ends, abs=2e-4)


def whole_problem(strata):
    atoms = gp.fit_gmle(strata).layout.grid.atoms
    return *cell_likelihood(strata, atoms["rate"], atoms["p"])[:2], atoms


def test_profile_matches_a_conic_solver(paper_strata):
    likelihood, counts, atoms = whole_problem(paper_strata)
    floor = gp.solve_weights(likelihood, counts).log_likelihood - DROP
    expected = conic_range(likelihood, counts, atoms["p"], floor)
    assert_agrees(gp.fit_gmle(paper_strata).confidence_interval(target="mixture"), expected)


def test_the_ends_are_attained_by_distributions_that_fit(paper_strata):
    best = gp.fit_gmle(paper_strata, method="exact", target="mixture")
    interval = best.confidence_interval(eta=lambda atoms: atoms["p"] * atoms["rate"])
    for end, mixing in zip(
        ends(interval), (interval.low_mixing, interval.high_mixing), strict=True
    ):
        rate, p = mixing["rate"].values, mixing["p"].values
        likelihood, counts, _ = cell_likelihood(paper_strata, rate, p)
        assert mixing.values @ (p * rate) == pytest.approx(end)
        loss = best.log_likelihood - counts @ np.log(likelihood @ mixing.values)
        assert DROP - 0.05 < loss <= DROP + 1e-6
    assert 0 <= interval.error < 1e-3


def test_full_response_to_one_question_gives_the_binomial_likelihood_interval():
    def excess(p):
        return stats.binom.logpmf(60, 200, 0.3) - stats.binom.logpmf(60, 200, p) - DROP

    expected = optimize.brentq(excess, 0.1, 0.3), optimize.brentq(excess, 0.3, 0.6)
    fit = gp.fit_gmle(gp.Strata([1] * 60 + [0] * 140, [1] * 200, 1))
    assert ends(fit.confidence_interval(min_rate=1, target="mixture")) == pytest.approx(
        expected, abs=1e-4
    )


def test_section_5_matches_a_conic_solver_within_each_kappa():
    rng = np.random.default_rng(1)
    invited = np.repeat([1, 2], 300)
    trials = rng.binomial(invited, 0.6)
    strata = gp.Strata(rng.binomial(trials, 0.4), trials, invited)
    likelihood, counts, atoms = whole_problem(strata)
    # Every outcome is common, so each is a cell: 3 for kappa = 1 and 6 for kappa = 2.
    floor = counts @ np.log(counts / 300) - stats.chi2.ppf(0.95, 2 + 5) / 2
    expected = conic_range(likelihood, counts, atoms["p"], floor)
    fit = gp.fit_gmle(strata)
    every_outcome = [(x, k) for k in range(3) for x in range(k + 1)]
    for cells in (None, every_outcome, every_outcome[1:]):
        interval = fit.confidence_interval(method="cells", cells=cells)
        assert_agrees(interval, expected)


def test_chosen_cells_pool_the_other_outcomes(poisson_strata):
    atoms = whole_problem(poisson_strata)[2]
    rate, p = atoms["rate"], atoms["p"]
    x, k = poisson_strata.successes, poisson_strata.trials
    empty, lone_success = np.exp(-rate), np.exp(-rate) * rate * p
    counts = np.array([np.sum(k == 0), np.sum((k == 1) & (x == 1)), 0.0])
    counts[2] = 1000 - counts.sum()
    floor = counts @ np.log(counts / 1000) - stats.chi2.ppf(0.95, 2) / 2
    expected = conic_range(
        np.array([empty, lone_success, 1 - empty - lone_success]), counts, p, floor
    )
    interval = gp.fit_gmle(poisson_strata).confidence_interval(
        method="cells", cells=[(0, 0), (1, 1)]
    )
    assert_agrees(interval, expected)


def test_data_that_no_mixture_fits_get_no_numbers():
    # Every stratum has K = 4, which no mixture of Poisson distributions can give.
    fit = gp.fit_gmle(gp.Strata([2] * 300 + [1] * 300, [4] * 600))
    with pytest.raises(NoMixtureFitsError, match="no mixture fits"):
        fit.confidence_interval(method="cells")


@pytest.mark.parametrize("method", ["profile", "cells"])
def test_doubling_the_grid_barely_moves_the_ends(paper_strata, method):
    coarse, fine = (
        gp.fit_gmle(paper_strata, grid=n).confidence_interval(method=method) for n in (40, 80)
    )
    assert ends(coarse) == pytest.approx(ends(fine), abs=0.002)


def test_intervals_ignore_the_grid_of_the_estimate(poisson_strata):
    narrow = gp.fit_gmle(poisson_strata, grid={"rate": [0.5, 2], "p": [0.2, 0.8]})
    default = gp.fit_gmle(poisson_strata)
    assert ends(narrow.confidence_interval()) == ends(default.confidence_interval())


def test_sensitivity_narrows_until_the_data_reject_the_floor(poisson_strata):
    fit = gp.fit_gmle(poisson_strata)
    curve = fit.sensitivity([0, 0.1, 0.3, 1.5])
    assert tuple(curve.loc[0, ["low", "high"]]) == ends(fit.confidence_interval())
    assert np.all(np.diff((curve["high"] - curve["low"]).iloc[:3]) < 0)
    assert curve["rejected"].tolist() == [False, False, False, True]


def test_coverage():
    study = run_study(paper_designs(3)[1:2], ["gmle", "naive"], repetitions=100, rng=1)
    ours, naive = study["coverage"].values[0]
    assert ours >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 100) > naive
    assert study["width"].sel(estimator="gmle").item() < 0.12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence_level": 95}, "between 0 and 1"),
        ({"method": "wald"}, "method must be"),
        ({"min_rate": -1}, "min_rate must be"),
        ({"cells": [(0, 0)]}, "cells applies to"),
        ({"method": "cells", "cells": [(0, 0), (0, 0)]}, "twice"),
        ({"method": "cells", "cells": [(2, 1)]}, "X exceeds K"),
        ({"eta": lambda atoms: atoms["theta"]}, "the parameters are"),
    ],
)
def test_bad_options_are_named(poisson_strata, options, message):
    with pytest.raises(ValueError, match=message):
        gp.fit_gmle(poisson_strata).confidence_interval(**options)
