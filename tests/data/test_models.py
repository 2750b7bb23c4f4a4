import numpy as np
import pytest
from scipy import stats

import gmle_ppl as gp

METHODS = ["anchored", "em", "exact"]


def draw_attempts(rng, people, *, truncated):
    """Two kinds of people, with mean p 0.5, of whom those with p = 0.8 answer less."""
    rate, p = np.repeat([[0.7, 0.25], [0.2, 0.8]], people // 2, axis=1)
    calls, outcomes = rng.geometric(rate), rng.binomial(1, p).astype(float)
    outcomes[calls > 5] = np.nan
    kept = calls <= 5 if truncated else slice(None)
    return gp.Attempts(np.minimum(calls, 5)[kept], outcomes[kept], 5, truncated=truncated)


def one_parameter_samples():
    rng = np.random.default_rng(3)
    exposure, errors = rng.uniform(0.5, 3, (2, 600))
    trials = rng.integers(1, 30, 600)
    kind = rng.integers(2, size=600)
    waits = rng.exponential(1 / np.array([1.0, 3.0])[kind])
    custom = gp.CustomSample(
        {"wait": waits},
        lambda data, atoms: np.log(atoms["rate"]) - atoms["rate"] * data["wait"],
        {"rate": np.geomspace(0.3, 6, 80)},
    )
    return [
        (gp.PoissonCounts(rng.poisson(exposure * np.array([1, 5])[kind]), exposure), 3.0),
        (gp.BinomialCounts(rng.binomial(trials, np.array([0.1, 0.5])[kind]), trials), 0.3),
        (gp.NormalMeans(rng.normal(np.array([-1, 5])[kind], errors), errors), 2.0),
        (custom, 2.0),
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("sample", "truth"), one_parameter_samples())
def test_every_model_keeps_the_same_contract(sample, truth, method):
    fit = gp.fit_gmle(sample, method=method)
    interval = fit.confidence_interval(0.999)
    assert interval.low < min(truth, fit.estimate) < max(truth, fit.estimate) < interval.high
    assert fit.posterior_means().mean() == pytest.approx(fit.estimate)
    assert float((fit.mixing * fit.mixing[sample.parameter]).sum()) == pytest.approx(fit.estimate)


@pytest.mark.parametrize(("sample", "truth"), one_parameter_samples()[:3])
def test_cells_interval_holds_the_truth(sample, truth):
    interval = gp.fit_gmle(sample).confidence_interval(0.999, method="cells")
    assert interval.low < truth < interval.high


@pytest.mark.parametrize(
    ("sample", "axes", "expected"),
    [
        (
            gp.PoissonCounts([0, 4], [1, 2.5]),
            {"rate": [1.5]},
            stats.poisson.logpmf([0, 4], [1.5, 3.75]),
        ),
        (gp.BinomialCounts([0, 4], [3, 9]), {"p": [0.3]}, stats.binom.logpmf([0, 4], [3, 9], 0.3)),
        (gp.NormalMeans([0, 4], [1, 2]), {"theta": [1]}, stats.norm.logpdf([0, 4], 1, [1, 2])),
        (
            gp.Attempts([2, 3], [1, None], 3),
            {"rate": [0.4], "p": [0.3]},
            np.log([0.6 * 0.4 * 0.3, 0.6**3]),
        ),
        (
            gp.Attempts([2], [0], 3, truncated=True),
            {"rate": [0.4], "p": [0.3]},
            np.log([0.6 * 0.4 * 0.7 / (1 - 0.6**3)]),
        ),
        (
            gp.Strata([1, 0], [3, 0], size=[10, 10]),
            {"rate": [0.1], "p": [0.3]},
            stats.poisson.logpmf([3, 0], [1, 1]) + stats.binom.logpmf([1, 0], [3, 0], 0.3),
        ),
    ],
)
@pytest.mark.parametrize("method", METHODS)
def test_a_one_atom_grid_gives_the_textbook_likelihood(sample, axes, expected, method):
    fit = gp.fit_gmle(sample, method=method, grid=axes)
    assert fit.log_likelihood == pytest.approx(expected.sum())
    assert fit.gap < 1e-9


@pytest.mark.parametrize("truncated", [False, True])
def test_attempts_remove_the_bias_of_the_respondents(truncated):
    rng = np.random.default_rng(4)
    samples = [draw_attempts(rng, 4000, truncated=truncated) for _ in range(15)]
    naive_error = np.mean([gp.naive(sample).estimate - 0.5 for sample in samples])
    error = np.mean([gp.fit_gmle(sample).estimate - 0.5 for sample in samples])
    assert naive_error == pytest.approx(-0.040, abs=4 * 0.5 / np.sqrt(15 * 3500))
    assert abs(error) < abs(naive_error) / 2


@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize("method", ["profile", "cells"])
def test_a_floor_on_the_rate_narrows_the_attempts_interval(truncated, method):
    fit = gp.fit_gmle(draw_attempts(np.random.default_rng(5), 2000, truncated=truncated))
    wide = fit.confidence_interval(0.999, method=method)
    narrow = fit.confidence_interval(0.999, method=method, min_rate=0.2)
    assert wide.low < narrow.low < 0.5 < narrow.high < wide.high
    assert max(wide.error, narrow.error) < 1e-3


def test_truncated_weights_are_inverse_probabilities():
    # A third of respondents at rate 1/2 need the second call, so 1 in 6 means that half are.
    sample = gp.Attempts([1] * 5 + [2], [1] * 6, 2, truncated=True)
    fit = gp.fit_gmle(sample, method="exact", grid={"rate": [0.5, 1], "p": [1]})
    assert fit.mixing.values == pytest.approx(
        np.array([0.5 / 0.75, 0.5]) / (0.5 / 0.75 + 0.5), 1e-4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 4], [1, 0], 3), "person at index 1: attempts"),
        (([1, 2], [1, 2], 3), "person at index 1: the outcome must be"),
        (([1, 2], [1, None], 3), "missing after only 2 of 3"),
        (([3], [None], 3), "no observations"),
        (([1], [1], 0), "max_attempts"),
    ],
)
def test_bad_attempts_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        gp.Attempts(*arguments)


def test_the_mean_of_one_over_theta():
    rng = np.random.default_rng(6)
    sample = gp.NormalMeans(rng.normal(rng.choice([2, 6], 3000)), bounds=(1, np.inf))
    fit = gp.fit_gmle(sample, method="exact")
    interval = fit.confidence_interval(0.999, eta=lambda atoms: 1 / atoms["theta"])
    assert interval.low < 1 / 3 < interval.high
    assert interval.width < 0.06


def test_an_infinite_mean_is_refused():
    fit = gp.fit_gmle(gp.PoissonCounts([0, 0, 0, 5]), method="exact")
    with pytest.raises(ValueError, match="eta is inf at rate = 0"):
        fit.expect(lambda atoms: 1 / atoms["rate"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("thai_spells", -1553.81),
        ("thyrion_claims", -5340.7035),
        ("tacks", -640.2757),
        ("surgery", -1941.3420),
        ("rat_tumours", -152.8593),
    ],
)
def test_reference_log_likelihoods(real_table, name, expected):
    # The first is CAMAN's published value; the others come from fine grids with a gap under 1e-5.
    table = real_table(name)
    if "count" in table:
        sample = gp.PoissonCounts(np.repeat(table.iloc[:, 0], table["count"]))
    else:
        sample = gp.BinomialCounts(table["X"], table["K"])
    assert gp.fit_gmle(sample, method="exact").log_likelihood == pytest.approx(expected, abs=0.01)


def test_a_custom_model_keeps_to_its_own_nodes():
    values = np.random.default_rng(1).normal(0.55, 0.3, 200)
    sample = gp.CustomSample(
        {"y": values}, lambda d, a: -((d["y"] - a["m"]) ** 2), {"m": [0, 1, 2]}
    )
    assert set(gp.fit_gmle(sample, method="exact").mixing["m"].values) <= {0, 1, 2}


def test_too_large_a_likelihood_is_refused():
    with pytest.raises(ValueError, match="likelihood entries is more than the limit"):
        gp.fit_gmle(gp.NormalMeans(np.linspace(0, 9, 3000)), grid=100_000)
