"""Simulation-based calibration: the rank of the true value among posterior draws is uniform.

The prior is simulated here with SciPy's distributions, without the package's model or kernel.
"""

import argparse

import numpy as np
from scipy import stats
from scipy.special import expit

import gmle_ppl as gp
from gmle_ppl.bayes.problem import build_problem
from gmle_ppl.limits import MAX_COUNT
from gmle_ppl.simulation import paper_designs

MODELS = (
    "Model (i)",
    "Model (ii)",
    "Model (ii), sizes",
    "attempts, censored",
    "attempts, truncated",
)
QUANTITIES = ("mean_p", "concentration", "slope", "p_spread")
COMPONENTS = 16
BINS = 10
_KEPT = 99
_MAX_ATTEMPTS = 3

# The default prior for a Poisson rate looks at the data, so here its centre is stated. Narrower
# centres make data with no observations, which the package refuses, rare.
PRIOR = gp.DPPrior(rate_centre=(0.3, 0.7), p_centre=(0, 1.5))


def draw_mixture(prior, components, rng):
    """Return hyperparameters, weights, and the atoms' two links."""
    hyper = {n: rng.normal(*getattr(prior, n)) for n in ("rate_centre", "p_centre", "slope")}
    for name in ("concentration", "rate_spread", "p_spread"):
        median, sd = getattr(prior, name)
        hyper[name] = rng.lognormal(np.log(median), sd)
    hyper["concentration"] = min(hyper["concentration"], prior.max_concentration)
    sticks = np.append(rng.beta(1, hyper["concentration"], components - 1), 1)
    weights = sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
    z, e = rng.standard_normal((2, components))
    rate_link = hyper["rate_centre"] + hyper["rate_spread"] * z
    p_link = hyper["p_centre"] + hyper["slope"] * z + hyper["p_spread"] * e
    return hyper, weights, rate_link, p_link


def simulate(model, units, rng):
    """Draw G from the prior and data from G. Return the sample and the true values."""
    hyper, weights, rate_link, p_link = draw_mixture(PRIOR, COMPONENTS, rng)
    truth = {**hyper, "mean_p": weights @ expit(p_link)}
    if model == "attempts, truncated":
        weights = weights * stats.geom.cdf(_MAX_ATTEMPTS, expit(rate_link))
    atom = rng.choice(COMPONENTS, units, p=weights / weights.sum())
    rate_link, p_link = rate_link[atom], p_link[atom]
    if model.startswith("attempts"):
        return _attempts(expit(rate_link), expit(p_link), model.endswith("truncated"), rng), truth
    invited = size = None
    if model == "Model (i)":
        invited = rng.integers(0, 6, units)
        trials = rng.binomial(invited, expit(rate_link))
    elif model == "Model (ii)":
        trials = rng.poisson(np.exp(rate_link))
    else:
        size = rng.choice([0.25, 1, 4], units)
        rate_shift, p_shift = _size_shifts(size, rng)
        trials, p_link = rng.poisson(size * np.exp(rate_link + rate_shift)), p_link + p_shift
        truth["mean_p"] = np.average(expit(p_link), weights=size)
    if not trials.any() or trials.max() > MAX_COUNT:
        # Selecting on the data alone leaves every posterior, and so the ranks, as they were.
        return simulate(model, units, rng)
    return gp.Strata(rng.binomial(trials, expit(p_link)), trials, invited, size), truth


def _attempts(rate, p, truncated, rng):
    reach = stats.geom.cdf(_MAX_ATTEMPTS, rate) if truncated else 1
    calls = stats.geom.ppf(rng.random(rate.size) * reach, rate)
    outcomes = np.where(calls <= _MAX_ATTEMPTS, rng.binomial(1, p), np.nan)
    return gp.Attempts(calls.clip(1, _MAX_ATTEMPTS), outcomes, _MAX_ATTEMPTS, truncated=truncated)


def _size_shifts(size, rng):
    """Only the covariance of the shifts, which depends on the sizes alone, is the package's."""
    design = gp.Strata(np.zeros(size.size), np.ones(size.size), size=size)
    problem = build_problem(design, PRIOR)
    basis = problem.size_basis[problem.group[design.cell_index]]
    return rng.standard_normal((2, basis.shape[1])) @ basis.T


def ranks(model, runs, rng, *, units=100, spacing=10):
    """Return the rank, from 0 to 99, of each true quantity in each run."""
    found = {name: [] for name in QUANTITIES}
    for stream in rng.spawn(runs):
        sample, truth = simulate(model, units, stream)
        options = {"chains": 1, "draws": _KEPT * spacing, "components": COMPONENTS}
        draws = gp.fit_dp(sample, prior=PRIOR, rng=stream, **options).trace["posterior"]
        for name, values in found.items():
            values.append(np.sum(draws[name].values[0, ::spacing] < truth[name]))
    return {name: np.array(values) for name, values in found.items()}


def histogram(values):
    return np.bincount(values * BINS // (_KEPT + 1), minlength=BINS)


def uniformity(values):
    """The p-value of a chi-squared test that the ranks are uniform."""
    return stats.chisquare(histogram(values)).pvalue


def compare_priors(runs, rng):
    """Print error and coverage on the paper's 14 designs, with the same data for every prior."""
    priors = {
        "default": gp.DPPrior(),
        "slope=0": gp.DPPrior(slope=0),
        "concentration=(5, 0.6)": gp.DPPrior(concentration=(5, 0.6)),
    }
    samples = [[design.draw(rng) for _ in range(runs)] for design in paper_designs()]
    options = {"chains": 1, "draws": 300, "tune": 100, "components": 48, "rng": rng}
    print("| prior | RMSE, geometric mean | coverage of 95% intervals |\n|---|---|---|")
    for name, prior in priors.items():
        draws = np.array(
            [[gp.fit_dp(s, prior=prior, **options).draws[0] for s in row] for row in samples]
        )
        errors = np.sqrt(np.mean((draws.mean(axis=-1) - 0.5) ** 2, axis=1))
        low, high = np.quantile(draws, [0.025, 0.975], axis=-1)
        coverage = np.mean((low < 0.5) & (high > 0.5))
        print(f"| `{name}` | {stats.gmean(errors):.4f} | {coverage:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--units", type=int, default=100)
    parser.add_argument("--seed", type=int, default=None)
    parser.add_argument("--priors", action="store_true", help="compare priors on fixed designs")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    if options.priors:
        compare_priors(options.runs, rng)
        return
    print(f"{options.runs} runs a model, {options.units} units each. P-values for uniform ranks:\n")
    print(f"| model | {' | '.join(QUANTITIES)} | ranks of mean_p, by tenth |")
    print("|---" * (len(QUANTITIES) + 2) + "|")
    for model in MODELS:
        found = ranks(model, options.runs, rng, units=options.units)
        p_values = " | ".join(f"{uniformity(values):.2f}" for values in found.values())
        tenths = " ".join(map(str, histogram(found["mean_p"])))
        print(f"| {model} | {p_values} | {tenths} |", flush=True)


if __name__ == "__main__":
    main()
