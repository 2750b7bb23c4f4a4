"""The posterior's calibration, its agreement with NUTS, and its error on real data.

``python -m benchmarks.posterior_calibration [seed]``. Real data need GMLE_PPL_REFERENCE_DATA.
"""

import os

import numpy as np
from scipy import stats

import gmle_ppl as gp
from benchmarks.designs import real_designs
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.simulation import paper_designs
from tests.bayes.simulators import MODELS, histogram, ranks, simulate, uniformity

QUANTITIES = ("mean_p", "area", "concentration", "slope", "p_spread")
_ONE_CHAIN = {"chains": 1, "draws": 400}


def calibration(runs, rng):
    """Simulation-based calibration: the true value's rank among posterior draws is uniform."""
    for model in MODELS:
        found = ranks(model, runs, rng)
        p_values = [
            f"{uniformity(found[name]):.2f}" if name in found else "" for name in QUANTITIES
        ]
        yield model, *p_values, " ".join(map(str, histogram(found["mean_p"])))


def against_nuts(rng):
    """Differences between the samplers' means, in Monte Carlo errors."""
    for model in ("Model (i), covariates", "Model (ii), covariates"):
        sample = simulate(model, 90, rng)[0]
        areas = sample.target.replace(domains=np.arange(90) % 15)
        fast, slow = (
            gp.fit_dp(sample, sampler=sampler, components=12, draws=1000, tune=400, rng=rng)
            for sampler in ("auto", "nuts")
        )
        pairs = zip(
            *(np.moveaxis(fit.target_draws(areas, 1), -1, 0) for fit in (fast, slow)), strict=True
        )
        ratio = fast.draws.std() / slow.draws.std()
        yield model, _apart(fast.draws, slow.draws), ratio, max(_apart(*pair) for pair in pairs)


def _apart(first, second):
    error = np.hypot(diagnose(first)["mcse"], diagnose(second)["mcse"])
    return abs(first.mean() - second.mean()) / error


def accuracy(families, runs, rng):
    """The posterior mean's RMSE over the default GMLE's, as a geometric mean over designs."""
    for name, designs in families.items():
        ratios, covered = [], []
        for design in designs:
            samples = [design.draw(rng) for _ in range(runs)]
            found = [gp.fit_dp(s, rng=rng, **_ONE_CHAIN).interval() for s in samples]
            estimates = [[e.estimate for e in found], [gp.fit_gmle(s).estimate for s in samples]]
            ours, default = np.linalg.norm(np.subtract(estimates, design.truth), axis=1)
            ratios.append(ours / default)
            covered += [e.low <= design.truth <= e.high for e in found]
        yield name, stats.gmean(ratios), max(ratios), np.mean(covered)


def main(runs=250):
    rng = np.random.default_rng(fresh_seed())
    print(f"P-values for uniform ranks, in {runs} runs a model of 100 units each.\n")
    print_table(["model", *QUANTITIES, "ranks of mean_p, by tenth"], calibration(runs, rng))
    header = ["against NUTS", "mean p, errors apart", "ratio of sd", "worst of 15 areas"]
    print_table(header, against_nuts(rng))
    families = {"the paper's": paper_designs()}
    if "GMLE_PPL_REFERENCE_DATA" in os.environ:
        families["real populations"] = real_designs()
    header = ["designs", "RMSE / default GMLE's", "worst design", "coverage"]
    print_table(header, accuracy(families, runs // 10, rng))


if __name__ == "__main__":
    main()
