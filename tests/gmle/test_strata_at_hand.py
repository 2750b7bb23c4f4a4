"""The default interval is for these strata's own mean, and no rule flips the answer."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import gmle_ppl as gp
from tests.oracles import cell_likelihood, plain_em

Z = stats.norm.ppf(0.975)


def textbook(strata):
    """The post-stratified mean, and Wald's margin."""
    p, shares = strata.successes / strata.trials, strata.target.shares
    return shares @ p, Z * np.sqrt(shares**2 @ (p * (1 - p) / strata.trials))


@pytest.mark.parametrize(
    "strata",
    [
        gp.Strata([550, 450], [1000, 1000], size=[1, 1]),
        gp.Strata([14, 87, 196], [265, 179, 216], size=[0.36, 0.31, 0.33]),
        gp.Strata([300_000, 20, 70], [10**6, 100, 100], size=[1000, 1, 1]),
        gp.Strata(np.arange(5, 55), np.full(50, 60)),
    ],
)
def test_well_sampled_strata_get_the_textbook_interval(strata):
    estimate, margin = textbook(strata)
    interval = gp.fit_gmle(strata).confidence_interval()
    expected = (estimate - margin, estimate + margin)
    assert (interval.low, interval.high) == pytest.approx(expected, abs=margin / 8)


def test_the_mean_under_g_is_far_less_certain():
    fit = gp.fit_gmle(gp.Strata([550, 450], [1000, 1000]))
    assert fit.confidence_interval(target="mixture").width > 10 * fit.confidence_interval().width


def test_the_profile_matches_plain_em_on_the_tilted_likelihood():
    rng = np.random.default_rng(1)
    trials = rng.binomial(3, rng.uniform(0.2, 0.9, 60))
    strata = gp.Strata(rng.binomial(trials, 0.3), trials, 3)
    fit = gp.fit_gmle(strata)
    atoms = fit.layout.grid.atoms
    likelihood, counts, _ = cell_likelihood(strata, atoms["rate"], atoms["p"])

    def largest(tilt):
        tilted = likelihood * np.exp(tilt * atoms["p"] / 60)
        return counts @ np.log(tilted @ plain_em(tilted, counts, 3000))

    untilted = largest(0)
    _, *ends = fit.space.ends(strata.target, Z**2 / 2)
    for sign, end in zip((-1, 1), ends, strict=True):
        dual = optimize.minimize_scalar(
            lambda s, sign=sign: (largest(sign * s) - untilted + Z**2 / 2) / s,
            bounds=(5, 100),
            options={"xatol": 0.5},
        )
        assert end.value == pytest.approx(sign * dual.fun, abs=1e-3)


def test_the_default_tends_to_the_gmle_where_its_reference_is_wrong():
    rng, kind = np.random.default_rng(1), np.arange(999_999) % 3
    trials = rng.poisson(np.array([0.4, 1.5, 4])[kind])
    strata = gp.Strata(rng.binomial(trials, np.array([0.7, 0.2, 0.6])[kind]), trials)
    fit = gp.fit_gmle(strata)
    interval = fit.confidence_interval()
    assert fit.gap < 6
    assert interval.stretch == 0
    assert fit.estimate == pytest.approx(0.5, abs=0.012)
    assert abs(gp.fit_gmle(strata, penalty=3000).estimate - 0.5) > 0.03


@pytest.mark.parametrize("large", [100, 101])
def test_small_strata_are_not_pulled_toward_large_ones(large):
    rng, invited = np.random.default_rng(2), np.repeat([2, 300], [900, large])
    p, errors, covered = np.where(invited > 2, 0.42, 0.3), [], 0
    for _ in range(20):
        trials = rng.binomial(invited, 0.1)
        interval = gp.fit_gmle(gp.Strata(rng.binomial(trials, p), trials, invited)).interval()
        errors.append(interval.estimate - p.mean())
        covered += interval.low < p.mean() < interval.high
    # One G for all has a bias of 0.09, and the naive estimate one of 0.03.
    assert abs(np.mean(errors)) < 3 * stats.sem(errors)
    assert covered >= stats.binom.ppf(0.002, 20, 0.95)


def test_heavy_tailed_kappa_is_covered():
    # The small strata, which are mostly empty, have the lowest p.
    rng, covered = np.random.default_rng(3), np.zeros(2)
    for _ in range(20):
        invited = np.ceil(rng.pareto(1, 1500)).astype(int)
        p, trials = expit(0.8 * np.log(invited) - 2), rng.binomial(invited, 0.25)
        strata = gp.Strata(rng.binomial(trials, p), trials, invited)
        intervals = gp.fit_gmle(strata).interval(), gp.naive(strata)
        covered += [interval.low < p.mean() < interval.high for interval in intervals]
    assert covered[0] >= stats.binom.ppf(0.002, 20, 0.95) > covered[1]


@pytest.mark.parametrize("doubles", [0, 1, 10])
def test_k_that_varies_too_little_leaves_empty_strata_free(doubles):
    rng, ready = np.random.default_rng(4), np.arange(1000) % 2 == 0
    trials = rng.binomial(1, np.where(ready, 0.8, 0.2))
    successes = rng.binomial(trials, np.where(ready, 0.2, 0.6))
    trials[np.flatnonzero(trials)[:doubles]] = 2
    fit = gp.fit_gmle(gp.Strata(successes, trials))
    interval, bound = fit.confidence_interval(), successes.mean()
    expected = (bound, bound + np.mean(trials == 0))
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.035)
    assert [check.name for check in fit.checks(0) if check.misfit] == ["Model of response"]


def test_the_identified_range_holds_the_estimate_on_the_synthetic_example():
    fit = gp.fit_gmle(gp.datasets.tel_aviv_style().thin(0.2, rng=1))
    usual, strict = fit.identified_range(), fit.identified_range(drop=0)
    assert usual.low < fit.estimate < usual.high
    assert strict.width < 0.001 < usual.width < fit.confidence_interval().width


def test_a_floor_on_one_invitation_each_has_a_closed_form():
    # A quarter are seen to succeed. If their rate is 0.4, successes are 0.25 / 0.4 of everybody.
    strata = gp.Strata([1] * 25_000 + [0] * 75_000, [1] * 50_000 + [0] * 50_000, invited=1)
    fit = gp.fit_gmle(strata)
    for options in ({"min_rate": 0.4}, {"min_relative_rate": 0.8}):
        interval = fit.confidence_interval(**options)
        assert (interval.low, interval.high) == pytest.approx((0.375, 0.625), abs=0.008)


def test_default_floors_span_those_that_the_data_allow(real_table):
    polls, frame = real_table("election88_polls"), real_table("election88_frame")
    strata = gp.read_strata(
        polls, outcome="bush", strata=list(frame)[:-1], frame=frame, size="N"
    ).specify(covariates=[])
    curve = gp.fit_gmle(strata).sensitivity()
    assert not curve["rejected"].any()
    assert np.ptp(curve.index) > 0


def test_each_stratum_gets_an_interval_that_covers():
    rng = np.random.default_rng(5)
    p, trials = rng.beta(3, 5, 2000), rng.poisson(rng.choice([0.5, 8, 60], 2000))
    successes = rng.binomial(trials, p)
    table = gp.fit_gmle(gp.Strata(successes, trials)).stratum_table()
    covered = np.mean((table["low"] < p) & (p < table["high"]))
    assert covered > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 2000)
    # The conjugate posterior under the true G is the narrowest that can cover.
    low, high = stats.beta.interval(0.95, 3 + successes, 5 + trials - successes)
    assert np.median((table["high"] - table["low"]) / (high - low)) < 1.1


def test_large_strata_do_not_vouch_for_small_ones():
    # A third of the small strata never respond, and their p is high. No large one is so.
    rng, size = np.random.default_rng(6), np.repeat([1.0, 30.0], [3000, 300])
    hidden = (size == 1) & (np.arange(3300) % 3 == 0)
    p, trials = np.where(hidden, 0.9, 0.2), rng.poisson(0.3 * size * ~hidden)
    interval = gp.fit_gmle(gp.Strata(rng.binomial(trials, p), trials, size=size)).interval()
    assert interval.low < np.average(p, weights=size) < interval.high


def test_a_poll_whose_small_strata_vary_more_is_not_taken_for_a_quota(real_table):
    cells = real_table("cces18_cells")
    keys = cells[["state", "eth", "male", "age", "educ"]]
    strata = gp.Strata(cells["X_biased"], cells["K_biased"], size=cells["N"], keys=keys)
    fit = gp.fit_gmle(strata)
    assert fit.interval().width < strata.empty_population_share / 2
    assert {check.name: check.verdict for check in fit.checks(0)}["Model of response"] == "pass"
