"""The posterior density with the allocations summed out, its gradient, and the target."""

from math import exp, expm1, log, sqrt

from numba import njit

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.compiling import compiled
from gmle_ppl.bayes.kernel.state import (
    CONCENTRATION,
    HYPERS,
    P_CENTRE,
    P_SPREAD,
    RATE_CENTRE,
    RATE_SPREAD,
    SLOPE,
    Membership,
    Mixture,
    Tally,
    Workspace,
    component_starts,
)
from gmle_ppl.bayes.problem import Problem

_LOWEST_EXPONENT = -40.0


@compiled
def set_mixture(problem: Problem, position: FloatArray, mixture: Mixture) -> None:
    """Compute the weights and atoms at a position."""
    hyper, rate, p = mixture.hyper, mixture.rate, mixture.p
    groups, components = p.shape
    sticks, rate_z, p_z = component_starts(position, components)
    for j in range(HYPERS):
        hyper[j] = problem.hyper_mean[j] + problem.hyper_sd[j] * position[j]

    log_remaining, log_concentration = 0.0, min(hyper[CONCENTRATION], problem.ceiling)
    for h in range(components - 1):
        decay = exp(position[sticks + h] - log_concentration)
        mixture.decay[h] = decay
        mixture.log_weight[h] = log_remaining + log(-expm1(-decay))
        log_remaining -= decay
    mixture.log_weight[-1] = log_remaining

    rate_spread, p_spread = exp(hyper[RATE_SPREAD]), exp(hyper[P_SPREAD])
    for h in range(components):
        z, e = position[rate_z + h], position[p_z + h]
        mixture.rate_link[h] = hyper[RATE_CENTRE] + rate_spread * z
        mixture.p_link[h] = hyper[P_CENTRE] + hyper[SLOPE] * z + p_spread * e
        # Group 0 is filled last, so until then its row can hold the unshifted odds.
        rate[0, h], p[0, h] = exp(mixture.rate_link[h]), exp(mixture.p_link[h])

    terms = problem.size_basis.shape[1]
    for g in range(groups - 1, -1, -1):
        rate_shift = p_shift = 0.0
        for j in range(terms):
            rate_shift += problem.size_basis[g, j] * position[HYPERS + j]
            p_shift += problem.size_basis[g, j] * position[HYPERS + terms + j]
        mixture.rate_shift[g], mixture.p_shift[g] = rate_shift, p_shift
        rate_factor, p_factor = exp(rate_shift), exp(p_shift)
        for h in range(components):
            odds = p[0, h] * p_factor
            p[g, h], mixture.p_normaliser[g, h] = odds / (1 + odds), log(1 + odds)
            odds = rate[0, h] * rate_factor
            if problem.poisson:
                rate[g, h] = mixture.rate_normaliser[g, h] = odds
            else:
                rate[g, h], mixture.rate_normaliser[g, h] = odds / (1 + odds), log(1 + odds)


@njit(inline="always")
def _exp_of_negative(x: float) -> float:
    """exp(x) to 11 digits, and 0 below -40. Unlike the library's, it vectorises."""
    t = (x if x > _LOWEST_EXPONENT else _LOWEST_EXPONENT) * (1 / 256)
    y = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * y))))
    for _ in range(8):
        y *= y
    return y if x > _LOWEST_EXPONENT else 0.0


@njit(inline="always")
def _largest(matrix: FloatArray, row: int) -> float:
    """The maximum of a row. Two running values halve the chain of dependent comparisons."""
    even = odd = matrix[row, matrix.shape[1] - 1]
    for pair in range(matrix.shape[1] // 2):
        first, second = matrix[row, 2 * pair], matrix[row, 2 * pair + 1]
        even = first if first > even else even
        odd = second if second > odd else odd
    return max(even, odd)


@compiled
def set_membership(problem: Problem, mixture: Mixture, membership: Membership) -> None:
    """Compute each cell's likelihood and its odds of belonging to each component."""
    odds, log_weight = membership.odds, mixture.log_weight
    rate_link, rate_normaliser = mixture.rate_link, mixture.rate_normaliser
    p_link, p_normaliser = mixture.p_link, mixture.p_normaliser
    cells, components = odds.shape
    for c in range(cells):
        g, successes, trials = problem.group[c], problem.successes[c], problem.trials[c]
        exposure = problem.exposure[c]
        for h in range(components):
            odds[c, h] = (
                log_weight[h]
                + trials * (rate_link[h] - p_normaliser[g, h])
                + successes * p_link[h]
                - exposure * rate_normaliser[g, h]
            )
        peak, total = _largest(odds, c), 0.0
        for h in range(components):
            odds[c, h] = _exp_of_negative(odds[c, h] - peak)
            total += odds[c, h]
        membership.total[c] = total
        membership.peak[c] = peak + trials * mixture.rate_shift[g] + successes * mixture.p_shift[g]


@compiled
def evaluate(problem: Problem, position: FloatArray, work: Workspace) -> None:
    """Bring the workspace up to date with a position. The functions below rely on it."""
    set_mixture(problem, position, work.mixture)
    set_membership(problem, work.mixture, work.membership)


@compiled
def unseen_per_seen(membership: Membership) -> float:
    """For truncated data, the odds that a person never responds."""
    unseen = exp(membership.peak[-1]) * membership.total[-1]
    return unseen / max(1 - unseen, 1e-12)


@compiled
def count_units(problem: Problem) -> float:
    """The number of units in the data."""
    units = 0.0
    for count in problem.counts:
        units += count
    return units


@compiled
def log_density(problem: Problem, position: FloatArray, work: Workspace) -> float:
    """The log posterior density, up to a constant."""
    membership = work.membership
    sticks, rate_z, _ = component_starts(position, work.mixture.decay.size)
    value = 0.0
    for j in range(position.size):
        x = position[j]
        value += x - exp(x) if sticks <= j < rate_z else -x * x / 2
    for c in range(problem.counts.size):
        value += problem.counts[c] * (membership.peak[c] + log(membership.total[c]))
    if problem.truncated:
        value += count_units(problem) * log(1 + unseen_per_seen(membership))
    return value


@compiled
def clear(tally: Tally) -> None:
    """Set every statistic to 0."""
    for h in range(tally.units.size):
        tally.units[h] = 0.0
    for g in range(tally.trials.shape[0]):
        for h in range(tally.units.size):
            tally.successes[g, h] = tally.trials[g, h] = tally.exposure[g, h] = 0.0


@compiled
def _tally_expected(problem: Problem, membership: Membership, tally: Tally) -> None:
    clear(tally)
    odds = membership.odds
    cells, components = odds.shape
    unseen = count_units(problem) * unseen_per_seen(membership) if problem.truncated else 0.0
    for c in range(cells):
        scale = (problem.counts[c] + (unseen if c == cells - 1 else 0.0)) / membership.total[c]
        g, successes, trials = problem.group[c], problem.successes[c], problem.trials[c]
        exposure = problem.exposure[c]
        for h in range(components):
            units = scale * odds[c, h]
            tally.units[h] += units
            tally.successes[g, h] += units * successes
            tally.trials[g, h] += units * trials
            tally.exposure[g, h] += units * exposure


@compiled
def set_gradient(
    problem: Problem, position: FloatArray, work: Workspace, gradient: FloatArray
) -> None:
    """Compute the gradient of `log_density`: the complete-data score at the expected tally."""
    mixture, tally = work.mixture, work.tally
    _tally_expected(problem, work.membership, tally)
    groups, components = mixture.p.shape
    sticks, rate_z, p_z = component_starts(position, components)
    terms = problem.size_basis.shape[1]
    for j in range(position.size):
        gradient[j] = 0.0

    for g in range(groups):
        rate_total = p_total = 0.0
        for h in range(components):
            rate_score = tally.trials[g, h] - tally.exposure[g, h] * mixture.rate[g, h]
            p_score = tally.successes[g, h] - tally.trials[g, h] * mixture.p[g, h]
            gradient[rate_z + h] += rate_score
            gradient[p_z + h] += p_score
            rate_total += rate_score
            p_total += p_score
        gradient[RATE_CENTRE] += rate_total
        gradient[P_CENTRE] += p_total
        for j in range(terms):
            gradient[HYPERS + j] += problem.size_basis[g, j] * rate_total
            gradient[HYPERS + terms + j] += problem.size_basis[g, j] * p_total

    hyper = mixture.hyper
    rate_spread, p_spread = exp(hyper[RATE_SPREAD]), exp(hyper[P_SPREAD])
    for h in range(components):
        z, e = position[rate_z + h], position[p_z + h]
        rate_score, p_score = gradient[rate_z + h], gradient[p_z + h]
        gradient[RATE_SPREAD] += rate_score * rate_spread * z
        gradient[P_SPREAD] += p_score * p_spread * e
        gradient[SLOPE] += p_score * z
        gradient[rate_z + h] = rate_score * rate_spread + p_score * hyper[SLOPE] - z
        gradient[p_z + h] = p_score * p_spread - e

    concentration, later = exp(min(hyper[CONCENTRATION], problem.ceiling)), tally.units[-1]
    for h in range(components - 2, -1, -1):
        decay = mixture.decay[h]
        score = decay * (tally.units[h] / expm1(decay) - later)
        gradient[sticks + h] = score + 1 - decay * concentration
        gradient[CONCENTRATION] -= score
        later += tally.units[h]
    if hyper[CONCENTRATION] > problem.ceiling:
        gradient[CONCENTRATION] = 0.0

    for j in range(sticks):
        gradient[j] = gradient[j] * (problem.hyper_sd[j] if j < HYPERS else 1.0) - position[j]


@compiled
def mean_p(problem: Problem, position: FloatArray, work: Workspace) -> float:
    """The target: the mean of p under G or, with sizes, over the population at hand."""
    p, membership = work.mixture.p, work.membership
    components = p.shape[1]
    mean = variance = 0.0
    if not problem.sized:
        for h in range(components):
            mean += exp(work.mixture.log_weight[h]) * p[0, h]
        return min(mean, 1.0)
    for c in range(problem.counts.size):
        g, share = problem.group[c], problem.share[c]
        first = second = 0.0
        for h in range(components):
            first += membership.odds[c, h] * p[g, h]
            second += membership.odds[c, h] * p[g, h] * p[g, h]
        first, second = first / membership.total[c], second / membership.total[c]
        mean += share * first
        variance += share * share / problem.counts[c] * (second - first * first)
    population_z = position[component_starts(position, components)[0] - 1]
    return min(max(mean + sqrt(max(variance, 0.0)) * population_z, 0.0), 1.0)
