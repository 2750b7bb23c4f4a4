"""The regression against dense algebra and a general optimiser."""

import numpy as np
import pytest
from gmle_ppl.regression.glmm import Counts, fit_link
from gmle_ppl.regression.spread import Moments, under_odds_ratio
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.special import expit

from gmle_ppl.terms.matrix import Covariance, ModelMatrix
from gmle_ppl.terms.term import Term


def random_terms(rng, rows, pooled, doubt=0.7):
    terms = []
    for number, levels in enumerate(pooled):
        codes = rng.integers(levels, size=rows)
        terms.append(Term(f"key {number}", "pooled", codes, range(levels), None, 0.4, doubt))
    codes = rng.integers(9, size=rows)
    return [Term("x", "slope", codes, range(9), rng.normal(size=(9, 2)), 0.4, doubt), *terms]


def dense(matrix):
    return np.column_stack([matrix.times(unit) for unit in np.eye(matrix.width)])


@given(st.integers(0, 2**32), st.lists(st.integers(2, 12), max_size=3))
def test_the_sparse_covariance_is_the_dense_inverse(seed, pooled):
    rng = np.random.default_rng(seed)
    terms = random_terms(rng, 40, pooled)
    matrix = ModelMatrix(terms, np.arange(40), [rng.normal(size=40)])
    weights, spreads = rng.exponential(size=40), rng.uniform(0.1, 2, matrix.width)
    x, covariance = dense(matrix), Covariance(matrix, weights, spreads)
    for term, block in zip(terms, matrix.blocks, strict=True):
        assert x[:, block] == pytest.approx(term.shifts(np.eye(term.width)).T[term.codes])
    expected = np.linalg.inv(x.T * weights @ x + np.diag(spreads**-2))
    assert covariance.diagonal() == pytest.approx(expected.diagonal())
    values, groups = rng.normal(size=40), np.arange(40) % 3
    sums = (values * (groups == np.arange(3)[:, None])) @ x
    by_group = covariance.of_sums(values, np.arange(40), groups)
    assert by_group == pytest.approx(np.diag(sums @ expected @ sums.T))


@pytest.mark.parametrize("poisson", [False, True])
def test_the_fit_maximises_laplaces_approximation(poisson):
    rng = np.random.default_rng(1)
    terms = random_terms(rng, 300, [20, 4])
    matrix = ModelMatrix(terms, np.arange(300))
    x, exposure = dense(matrix), np.full(300, 30.0)
    link = x @ rng.normal(0, 0.3, matrix.width)
    events = rng.poisson(30 * np.exp(link)) if poisson else rng.binomial(30, expit(link))
    counts = Counts(1.0 * events, exposure, np.ones(300), poisson)
    fit = fit_link(matrix, terms, counts, overdispersed=False)

    def mode_and_evidence(logs):
        spreads, beta = matrix.spreads(np.exp(logs)), fit.coefficients.copy()
        for _ in range(8):
            mean = 30 * counts.rate(x @ beta)
            precision = x.T * (mean if poisson else mean * (1 - mean / 30)) @ x
            precision += np.diag(spreads**-2)
            beta += np.linalg.solve(precision, (events - mean) @ x - beta / spreads**2)
        law = stats.poisson(mean) if poisson else stats.binom(30, mean / 30)
        value = law.logpmf(events).sum() + stats.norm.logpdf(beta, 0, spreads).sum()
        value += stats.norm.logpdf(logs, np.log(0.4), 0.7).sum()
        return beta, value - np.linalg.slogdet(precision)[1] / 2

    best = optimize.minimize(lambda logs: -mode_and_evidence(logs)[1], np.full(3, -1.0)).x
    assert fit.converged
    assert fit.spreads == pytest.approx(np.exp(best), rel=0.01)
    assert x @ fit.coefficients == pytest.approx(x @ mode_and_evidence(best)[0], abs=0.003)


@pytest.mark.parametrize("odds_ratio", [0.5, 2])
@pytest.mark.parametrize(("a", "b"), [(2, 5), (40, 10)])
def test_two_nodes_give_a_beta_mean_under_an_odds_ratio(a, b, odds_ratio):
    law = stats.beta(a, b)
    unobserved = integrate.quad(lambda p: law.pdf(p) / (1 + (1 - p) / p / odds_ratio), 0, 1)[0]
    moments = Moments(np.array([law.mean()]), np.array([law.var()]))
    mean, _ = under_odds_ratio(moments, np.array([0.3]), odds_ratio)
    assert mean == pytest.approx(0.3 * law.mean() + 0.7 * unobserved, abs=5e-4)
