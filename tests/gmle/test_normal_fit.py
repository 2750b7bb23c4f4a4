"""Stage 1 against dense algebra, numerical integration and a general optimiser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, sparse, stats
from scipy.special import expit

import gmle_ppl as gp
from gmle_ppl import priors
from gmle_ppl.gmle.normal_fit import fit_normal, fit_point
from gmle_ppl.intervals.delta import under_odds_ratio
from gmle_ppl.model import Model, model_of
from gmle_ppl.solvers.values import Moments
from gmle_ppl.terms.matrix import Covariance, ModelMatrix
from gmle_ppl.terms.term import Term, Terms

PRIOR = priors.LogNormal(0.4, 0.7)


def random_terms(rng, rows, pooled):
    terms = [
        Term(f"key {number}", "pooled", rng.integers(levels, size=rows), range(levels), None, PRIOR)
        for number, levels in enumerate(pooled)
    ]
    codes = rng.integers(9, size=rows)
    return [Term("x", "slope", codes, range(9), rng.normal(size=(9, 2)), PRIOR), *terms]


def dense(matrix):
    """Links by rows by coefficients."""
    return np.stack([matrix.offsets(unit) for unit in np.eye(matrix.width)], axis=-1)


@given(st.integers(0, 2**32), st.lists(st.integers(2, 12), max_size=3), st.integers(1, 2))
def test_the_sparse_covariance_is_the_dense_inverse(seed, pooled, links):
    rng = np.random.default_rng(seed)
    terms = random_terms(rng, 40, pooled)
    matrix = ModelMatrix([terms] * links, np.arange(40))
    x, count = dense(matrix), links + 2
    for (link, term), block in matrix.blocks.items():
        assert x[link][:, block] == pytest.approx(term.effects(np.eye(term.width)).T[term.codes])
    roots, precision = rng.normal(size=(40, count, count)), rng.uniform(0.3, 9, matrix.width)
    information = roots @ roots.swapaxes(1, 2)
    # Each row's map from all parameters to G's, of which the first also take the offsets.
    maps = np.zeros((40, count, matrix.width + count))
    maps[:, :links, : matrix.width], maps[:, :, matrix.width :] = x.swapaxes(0, 1), np.eye(count)
    whole = (maps.swapaxes(1, 2) @ information @ maps).sum(axis=0)
    expected = np.linalg.inv(whole + np.diag([*precision, *np.ones(count)]))
    own = information.sum(axis=0) + np.eye(count)
    covariance = Covariance(matrix, information.transpose(1, 2, 0)[:links], own, precision, 0.1)
    assert covariance.diagonal() == pytest.approx(expected.diagonal()[: matrix.width])
    functions = rng.normal(size=(3, len(expected)))
    parts = sparse.csr_array(functions[:, : matrix.width]), functions[:, matrix.width :]
    assert covariance.of(*parts, whole=True) == pytest.approx(functions @ expected @ functions.T)
    assert covariance.of(*parts) == pytest.approx(np.diag(functions @ expected @ functions.T))


def test_with_g_at_a_point_the_fit_maximises_laplaces_approximation():
    rng = np.random.default_rng(1)
    terms = tuple(random_terms(rng, 300, [20, 4]))
    x = np.column_stack([dense(ModelMatrix([terms], np.arange(300)))[0], np.ones(300)])
    events = rng.binomial(30, expit(x @ rng.normal(0, 0.3, x.shape[1])))
    fit = fit_point(Model(gp.Strata(events, np.full(300, 30)), Terms(terms, terms)))
    widths = [term.width for _, term in fit.matrix.blocks]

    def mode_and_evidence(logs):
        spreads = np.append(np.exp(logs).repeat(widths), priors.INTERCEPT_SD)
        beta = np.append(fit.coefficients, fit.intercepts)
        for _ in range(8):
            p = expit(x @ beta)
            precision = x.T * (30 * p * (1 - p)) @ x + np.diag(spreads**-2)
            beta += np.linalg.solve(precision, (events - 30 * p) @ x - beta / spreads**2)
        value = stats.binom.logpmf(events, 30, p).sum() + stats.norm.logpdf(beta, 0, spreads).sum()
        value += stats.norm.logpdf(logs, np.log(0.4), 0.7).sum()
        return beta, value - np.linalg.slogdet(precision)[1] / 2

    best = optimize.minimize(lambda logs: -mode_and_evidence(logs)[1], np.full(3, -1.0)).x
    link = (fit.offsets[0] + fit.intercepts)[fit.model.cell_index]
    assert fit.converged
    assert fit.spreads == pytest.approx(np.exp(best), rel=0.01)
    assert link == pytest.approx(x @ mode_and_evidence(best)[0], abs=0.003)


@pytest.mark.parametrize("invited", [None, 6])
def test_the_mode_and_covariance_are_those_of_the_integrated_likelihood(invited):
    rng = np.random.default_rng(2)
    z, e = rng.normal(size=(2, 3000))
    trials = rng.poisson(np.exp(0.5 + 0.6 * z)) if invited is None else rng.binomial(6, expit(z))
    strata = gp.Strata(rng.binomial(trials, expit(0.4 * z + 0.7 * e - 1)), trials, invited)
    fit = fit_normal(model_of(strata))
    (x, k), counts = np.unique([strata.successes, trials], axis=1, return_counts=True)
    z = np.linspace(-6, 6, 61)
    origin = 0.0 if invited else np.log((trials.sum() + 0.5) / 3000)

    def loss(parameters):
        a, b, log_u, slope, log_v = parameters
        u, p = a + np.exp(log_u) * z, expit(b + slope * z[:, None] + np.exp(log_v) * z)
        law = stats.poisson(np.exp(u)) if invited is None else stats.binom(6, expit(u))
        of_x = stats.binom.pmf(x[:, None, None], k[:, None, None], p) @ stats.norm.pdf(z)
        likelihood = (law.pmf(k[:, None]) * of_x) @ stats.norm.pdf(z)
        prior = stats.norm.logpdf(parameters, *np.transpose(priors.of_normal([origin, 0.0])))
        return -counts @ np.log(likelihood) - prior.sum()

    best = optimize.minimize(loss, fit.parameters).x
    steps = 0.01 * np.eye(5)
    hessian = [
        [
            loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b)
            for a in steps
        ]
        for b in steps
    ]
    errors = np.sqrt(np.linalg.inv(np.array(hessian) / 4e-4).diagonal())
    assert (fit.parameters - best) / errors == pytest.approx(0, abs=0.1)
    assert np.sqrt(fit.covariance.given_terms(np.eye(5))) == pytest.approx(errors, rel=0.05)


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(0, 7), st.booleans())
def test_it_settles_on_counts_of_any_size_and_shape(seed, strata, digits, binomial):
    rng = np.random.default_rng(seed)
    invited = np.ceil(10 ** rng.uniform(0, digits, strata)).astype(int)
    trials = rng.binomial(invited, rng.beta(*rng.uniform(0.1, 3, 2), strata))
    trials[0] = max(trials[0], 1)
    successes = rng.binomial(trials, rng.beta(*rng.uniform(0.1, 3, 2), strata))
    keys = {"key": rng.choice(list("abcd"), strata)} if seed % 2 else None
    assert gp.fit_gmle(
        gp.Strata(successes, trials, invited if binomial else None, keys=keys)
    ).converged


@pytest.mark.parametrize("odds_ratio", [0.5, 2])
@pytest.mark.parametrize(("a", "b"), [(2, 5), (40, 10)])
def test_two_nodes_give_a_beta_mean_under_an_odds_ratio(a, b, odds_ratio):
    law = stats.beta(a, b)
    unobserved = integrate.quad(lambda p: law.pdf(p) / (1 + (1 - p) / p / odds_ratio), 0, 1)[0]
    moments = Moments(np.array([law.mean()]), np.array([law.var()]))
    mean, _ = under_odds_ratio(moments, np.array([0.3]), odds_ratio)
    assert mean == pytest.approx(0.3 * law.mean() + 0.7 * unobserved, abs=5e-4)
