"""The sampler against exact enumeration and simulation from the prior."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, expit

import gmle_ppl as gp
from tests.bayes import simulators


@pytest.mark.parametrize("invited", [None, 4])
def test_tiny_case_matches_enumeration_of_every_allocation(invited):
    x, k = np.array([0, 3, 1, 0]), np.array([0, 4, 1, 3])
    alpha, components = 1.5, 3
    prior = gp.DPPrior(
        concentration=alpha, rate_centre=0.2, rate_spread=1, p_centre=-0.5, p_spread=1.2, slope=0.7
    )
    nodes, mass = np.polynomial.hermite_e.hermegauss(80)
    z, e = np.meshgrid(nodes, nodes)
    base = np.outer(mass, mass).ravel() / mass.sum() ** 2
    link, p = 0.2 + z.ravel(), expit(-0.5 + 0.7 * z + 1.2 * e).ravel()
    response = stats.poisson(np.exp(link)) if invited is None else stats.binom(invited, expit(link))
    likelihood = response.pmf(k[:, None]) * stats.binom.pmf(x[:, None], k[:, None], p)

    total = weighted = 0.0
    for allocation in map(np.array, product(range(components), repeat=x.size)):
        atoms = np.array([base * likelihood[allocation == h].prod(0) for h in range(components)])
        units = np.bincount(allocation, minlength=components)
        a, b = 1 + units[:-1], alpha + x.size - np.cumsum(units)[:-1]
        chance = np.exp(np.sum(betaln(a, b) - betaln(1, alpha))) * atoms.sum(axis=1).prod()
        weights = np.append(a / (a + b), 1) * np.append(1, np.cumprod(b / (a + b)))
        total += chance
        weighted += chance * weights @ (atoms @ p / atoms.sum(axis=1))

    strata = gp.Strata(x, k, invited)
    fit = gp.fit_dp(strata, target="mixture", prior=prior, components=3, draws=12_000, rng=1)
    assert fit.diagnostics["mcse"] < 0.001
    assert abs(fit.estimate - weighted / total) < 4 * fit.diagnostics["mcse"]


@pytest.mark.parametrize("model", simulators.MODELS)
def test_ranks_of_prior_draws_are_uniform(model):
    ranks = simulators.ranks(model, 30, np.random.default_rng(1), units=30, spacing=2)
    # Some 35 tests in all, so a correct sampler fails one with chance 0.4%.
    assert min(map(simulators.uniformity, ranks.values())) > 1e-4
