import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import gmle_ppl as gp


@st.composite
def any_strata(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    length = draw(st.sampled_from([1, 2, 5, 30, 200]))
    trials = rng.poisson(draw(st.sampled_from([0.3, 2, 20, 2000])) * rng.gamma(2, 0.5, length))
    trials[0] += 1
    p = draw(st.sampled_from([0, 0.02, 0.5, 1])) ** rng.gamma(4, 0.25, length)
    invited = trials + rng.poisson(2, length) if draw(st.booleans()) else None
    size = rng.lognormal(5, 0.5, length) if draw(st.booleans()) else None
    return gp.Strata(rng.binomial(trials, p), trials, invited, size)


def numbers(strata):
    return gp.compare(strata, posterior=False).table[["estimate", "low", "high"]].to_numpy()


@given(any_strata())
def test_order_and_labels_do_not_matter(strata):
    labels = [f"s{i}" for i in range(len(strata))]
    reversed_strata = strata.select(slice(None, None, -1)).replace(labels=labels)
    assert numbers(reversed_strata) == pytest.approx(numbers(strata), abs=2e-4)


@given(any_strata())
def test_swapping_outcomes_mirrors_everything_within_the_unit_interval(strata):
    swapped = gp.Strata(
        strata.trials - strata.successes, strata.trials, strata.invited, strata.size
    )
    table = numbers(strata)
    estimate, low, high = table.T
    assert np.all((low >= 0) & (high <= 1) & (low < high))
    mirrored = 1 - numbers(swapped)[:, [0, 2, 1]]
    assert mirrored[:, 0] == pytest.approx(estimate, abs=1e-6)
    assert mirrored == pytest.approx(table, abs=2e-4)


@given(any_strata())
def test_every_solver_finishes_and_intervals_nest(strata):
    anchored, exact = gp.fit_gmle(strata), gp.fit_gmle(strata, method="exact")
    assert anchored.converged
    assert exact.gap < 1e-4
    assert anchored.log_likelihood <= exact.log_likelihood + 1e-4
    ranges = [exact.identified_range(), *map(exact.confidence_interval, (0.6, 0.9, 0.99))]
    slack = max(interval.error for interval in ranges)
    assert slack <= 1e-3
    assert np.all(np.diff([interval.low for interval in ranges]) <= slack)
    assert np.all(np.diff([interval.high for interval in ranges]) >= -slack)


@given(any_strata())
def test_em_never_lowers_the_likelihood(strata):
    path = [gp.fit_gmle(strata, method="em", steps=n).log_likelihood for n in (1, 2, 3, 25, 60)]
    assert np.all(np.diff(path) >= -1e-8)


@given(any_strata())
def test_the_default_lies_inside_its_own_profile(strata):
    interval = gp.fit_gmle(strata).confidence_interval()
    assert interval.stretch <= interval.error


@given(any_strata(), st.sampled_from([1e-6, 1000, 1e300]))
def test_the_unit_of_size_changes_nothing(strata, unit):
    size = np.random.default_rng(len(strata)).pareto(0.7, len(strata)) + 1
    sized, rescaled = (strata.replace(size=size * factor) for factor in (1, unit))
    assert numbers(rescaled) == pytest.approx(numbers(sized), abs=2e-4)


@given(st.integers(0, 2**32), st.sampled_from(["plain", "size", "invited"]), st.booleans())
def test_one_more_stratum_or_observation_moves_little(seed, kind, whole_stratum):
    rng = np.random.default_rng(seed)
    n = rng.integers(301, 800)
    scale, z, noise = rng.normal(size=(3, n))
    p = expit(rng.normal(-0.5, 0.7) + rng.normal(0, 0.5) * z + 0.5 * noise)
    amount = np.ceil(np.exp(1.5 + 0.7 * scale))
    amount[-1] = np.median(amount).round()
    design = {} if kind == "plain" else {kind: amount}
    if kind == "invited":
        trials = rng.binomial(amount.astype(int), expit(z - 0.5))
        trials[-1] = min(trials[-1], amount[-1] - 1)
    else:
        trials = rng.poisson(np.exp(0.5 * z + rng.normal(0, 0.4)) * design.get("size", 4) / 4)
    strata = gp.Strata(rng.binomial(trials, p), trials, **design)
    last = np.arange(n) == n - 1
    other = strata.select(~last) if whole_stratum else strata.replace(trials=trials + last)
    before, after = (gp.fit_gmle(sample).interval() for sample in (strata, other))
    moves = [getattr(before, part) - getattr(after, part) for part in ("low", "estimate", "high")]
    assert np.abs(moves).max() < before.width / 10
