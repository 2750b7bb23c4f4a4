"""The default method, as docs/methods.md states it, with dense algebra on fixed grids."""

import numpy as np
from scipy import optimize, special

KEY, SLOPE, BASIS = (0.2, 0.8), (0.1, 1.0), (0.025, 1.0)  # The median and log SD of a spread.
NU = 4


def score(column):
    scale = column.std() if column.std() > 1e-12 else np.inf
    return 4 * np.tanh((column - column.mean()) / scale / 4)


def indicators(values):
    return (values[:, None] == np.unique(values)).astype(float)


def composition(own, keys, size):
    population = size @ own
    columns = [np.log(population)]
    for other in keys:
        shares = (own.T * size) @ other / population[:, None]
        if other.shape[1] < 15 and np.count_nonzero(shares) > len(shares):
            columns += list(shares.T[1:] if other.shape[1] == 2 else shares.T)
    return own @ np.column_stack([score(column) for column in columns])


def size_terms(size):
    steps = indicators(np.floor(4 * np.log2(size.max() / size)))
    x = np.log(size) @ steps / steps.sum(axis=0) - np.log(size).mean()
    centring = np.eye(len(x)) - steps.mean(axis=0)
    kernel = np.exp(-((x[:, None] - x) ** 2) / (2 * 1.2**2))
    values, vectors = np.linalg.eigh(centring @ kernel @ centring.T)
    curve = vectors[:, values > 0.02] * np.sqrt(values[values > 0.02])
    return [(steps @ x[:, None], SLOPE), (steps @ curve, BASIS)]


def terms(invited, size, keys, predictors):
    """Return the terms of a and those of b, each as its columns and the prior of its spread."""
    keys = [indicators(values) for values in keys]
    both = [(own, KEY) for own in keys]
    both += [(indicators(x) @ score(np.unique(x))[:, None], SLOPE) for x in predictors]
    if size is not None and np.ptp(size) > 0:
        both += size_terms(size)
    kappa_varies = invited is not None and np.ptp(invited) > 0
    if kappa_varies and (size is None or np.ptp(invited / size) > 1e-12):
        both += size_terms(invited)
    many = [own for own in keys if own.shape[1] >= 15 and size is not None]
    return both, both + [(composition(own, keys, size), BASIS) for own in many]


def normal_grid(reach, points):
    """Return the nodes z and e of an even grid, and the log of their standard normal weights."""
    z, e = np.reshape(np.meshgrid(*2 * [np.linspace(-reach, reach, points)]), (2, -1))
    return z, e, special.log_softmax(-(z**2 + e**2) / 2)


def on_grid(sample, local, z, e):
    """Return log P(K, X | node) up to a constant, its derivatives in `local`, and p.

    The rows of `local` are each stratum's a + mu_u, b + mu_v, log sigma_u, s and log sigma_v.
    """
    x, k, invited, size = (None if column is None else column[:, None] for column in sample)
    a, b, log_sd_u, s, log_sd_v = local[:, :, None]
    u, v = np.exp(log_sd_u) * z, np.exp(log_sd_v) * e
    response, outcome = a + u, b + s * z + v
    if invited is None:
        expected = size * np.exp(response)
        log_p = k * response - expected
    else:
        expected = invited * special.expit(response)
        log_p = k * response - invited * np.log1p(np.exp(response))
    p = special.expit(outcome)
    du, dv = k - expected, x - k * p
    return log_p + x * outcome - k * np.log1p(np.exp(outcome)), [du, dv, du * u, dv * z, dv * v], p


def spread(squares, m, d):
    return optimize.brentq(lambda t: np.sum(squares / t**2 - 1) - np.log(t / m) / d**2, 1e-6, 100)


def stage_one(sample, design, mean, sd, term, priors, heavy):
    """Return theta followed by beta. Stratum i's `local` is design[:, i] times that vector."""
    z, e, log_weights = normal_grid(6, 25)

    def means(local):
        log_p, derivatives, _ = on_grid(sample, local, z, e)
        posterior = special.softmax(log_p + log_weights, axis=1)
        return np.array([np.sum(posterior * d, axis=1) for d in [*derivatives, z**2 + e**2]])

    at, t, weight = mean, np.array([m for m, _ in priors]), np.ones(len(term))
    for _ in range(500):
        precision = np.r_[1 / sd**2, weight / t[term] ** 2]
        here, *nudged = (means(design @ at + h[:, None]) for h in 1e-6 * np.eye(6, 5, -1))
        share = np.minimum(1, 4 / np.sqrt(here[5])) ** 3
        first, second = share * here[:5], share * (nudged - here)[:, :5] / 1e-6
        hessian = np.einsum("aij,abi,bik->jk", design, second, design, optimize=True)
        values, vectors = np.linalg.eigh(np.diag(precision) - hessian)
        covariance = vectors / np.abs(values) @ vectors.T  # Far from the mode, signs can be wrong.
        step = covariance @ (np.tensordot(first, design) - precision * (at - mean))
        at = at + step / max(1, 3 * np.abs(step).max())  # Newton's step, shortened if it is long.
        square = (at**2 + np.diag(covariance))[5:]
        weight = np.where(heavy, (NU + 1) / (NU + square / t[term] ** 2), 1)
        t = np.array([spread((weight * square)[term == j], *p) for j, p in enumerate(priors)])
        if np.abs(step).max() < 1e-5:
            return at
    raise RuntimeError("Stage 1 did not converge.")


def stage_two(likelihood, log_r, tau):
    """Return w. At the maximum, w is proportional to r exp(sum_i P_i / (tau f_i)), f being P w."""

    def dual(log_f):
        exponent = log_r + np.exp(-log_f) @ likelihood / tau
        value = tau * special.logsumexp(exponent) + log_f.sum()
        return value, 1 - np.exp(-log_f) * (likelihood @ special.softmax(exponent))

    start = np.log(likelihood @ np.exp(log_r))
    log_f = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", tol=1e-13).x
    assert np.abs(dual(log_f)[1]).max() < 1e-3, "Stage 2 did not converge."
    return special.softmax(log_r + np.exp(-log_f) @ likelihood / tau)


def stratum_estimates(x, k, invited=None, size=None, keys=(), predictors=()):
    """Return each stratum's posterior mean of p. Without `invited`, the model is Model (ii)."""
    in_a, in_b = terms(invited, size, keys, predictors)
    size = np.ones(len(k)) if size is None else size
    sample = (x, k, invited, size)
    widths = [columns.shape[1] for columns, _ in in_a + in_b]
    priors = [prior for _, prior in in_a + in_b]
    term = np.repeat(np.arange(len(widths)), widths)
    is_b = term >= len(in_a)
    heavy = is_b & np.array([priors[j] == KEY for j in term], dtype=bool)
    columns = np.hstack([np.empty((len(k), 0))] + [columns for columns, _ in in_a + in_b])
    design = np.zeros((5, len(k), 5 + len(term)))
    design[:, :, :5] = np.eye(5)[:, None]
    design[:2, :, 5:] = columns * ~is_b, columns * is_b
    centre = np.log((k.sum() + 0.5) / size.sum()) if invited is None else 0
    mean = np.r_[centre, 0, np.log(0.5), 0, np.log(0.5), np.zeros(len(term))]
    at = stage_one(sample, design, mean, np.array([3, 3, 0.7, 0.35, 0.7]), term, priors, heavy)

    z, e, log_r = normal_grid(6, 81)
    log_p, _, p = on_grid(sample, design @ at, z, e)
    likelihood = special.softmax(log_p, axis=1)
    posterior = likelihood * stage_two(likelihood, log_r, 8 + is_b.sum())
    return np.sum(posterior * p, axis=1) / posterior.sum(axis=1)
