import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    reversed_strata = strata.select(slice(None, None, -1))
    reversed_strata.labels = np.array([f"s{i}" for i in range(len(strata))])
    assert numbers(reversed_strata) == pytest.approx(numbers(strata), abs=2e-4)


@given(any_strata())
def test_swapping_outcomes_mirrors_everything_within_the_unit_interval(strata):
    swapped = gp.Strata(
        strata.trials - strata.successes, strata.trials, strata.invited, strata.size
    )
    table = numbers(strata)
    estimate, low, high = table.T
    assert np.all((low >= 0) & (low <= estimate) & (estimate <= high) & (high <= 1) & (low < high))
    mirrored = 1 - numbers(swapped)[:, [0, 2, 1]]
    assert mirrored[:, 0] == pytest.approx(estimate, abs=1e-6)
    assert mirrored == pytest.approx(table, abs=2e-4)


@given(any_strata())
def test_every_solver_finishes_and_intervals_nest(strata):
    anchored, exact = gp.fit_gmle(strata), gp.fit_gmle(strata, method="exact")
    assert anchored.converged
    assert exact.gap < 1e-4
    assert anchored.log_likelihood <= exact.log_likelihood + 1e-4
    ranges = [exact.identified_range(), *map(exact.confidence_interval, (0.5, 0.9, 0.99))]
    slack = max(interval.error for interval in ranges)
    assert slack <= 1e-3
    assert np.all(np.diff([interval.low for interval in ranges]) <= slack)
    assert np.all(np.diff([interval.high for interval in ranges]) >= -slack)


@given(any_strata())
def test_em_never_lowers_the_likelihood(strata):
    path = [gp.fit_gmle(strata, method="em", steps=n).log_likelihood for n in (1, 2, 3, 25, 60)]
    assert np.all(np.diff(path) >= -1e-8)
