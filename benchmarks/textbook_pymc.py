"""The baselines: a stick-breaking mixture on rows, and MRP, as a PyMC user would write them.

``python -m benchmarks.textbook_pymc`` fits the synthetic Tel-Aviv-style example.
"""

import numpy as np
import pymc as pm
from scipy.special import expit

COMPONENTS = 30


def textbook_model(successes, trials):
    """Model (ii), with a gamma concentration and a fixed, independent base measure."""
    successes, trials = np.asarray(successes)[:, None], np.asarray(trials)[:, None]
    with pm.Model() as model:
        concentration = pm.Gamma("concentration", 2, 1)
        sticks = pm.Beta("sticks", 1, concentration, shape=COMPONENTS - 1)
        remaining = pm.math.concatenate([[1.0], pm.math.cumprod(1 - sticks)])
        weights = remaining * pm.math.concatenate([sticks, [1.0]])
        rate = pm.Gamma("rate", 2, 2 / trials.mean(), shape=COMPONENTS)
        p = pm.Beta("p", 1, 1, shape=COMPONENTS)
        log_joint = (
            pm.math.log(weights)
            + pm.logp(pm.Poisson.dist(rate), trials)
            + pm.logp(pm.Binomial.dist(trials, p), successes)
        )
        pm.Potential("strata", pm.math.logsumexp(log_joint, axis=1).sum())
        pm.Deterministic("mean_p", pm.math.dot(weights, p))
    return model


def fit_textbook(strata, seed=1):
    """Build the model and return its trace: nutpie, 2 chains of 1,000 + 1,000 on 2 cores."""
    with textbook_model(strata.successes, strata.trials):
        return pm.sample(
            draws=1000,
            tune=1000,
            chains=2,
            cores=2,
            nuts_sampler="nutpie",
            random_seed=seed,
            progressbar=False,
        )


def fit_textbook_mrp(cells, keys, draws=1000, seed=1):
    """Return draws of each level of the first key: random intercepts, 4 chains with nutpie."""
    codes = [np.unique(cells[key], return_inverse=True)[1] for key in keys]
    seen = cells["K"].to_numpy() > 0
    with pm.Model():
        link = pm.Normal("intercept", 0, 2.5)
        for key, code in zip(keys, codes, strict=True):
            scores = pm.Normal(f"{key}_z", shape=int(code.max()) + 1)
            link += pm.Deterministic(key, pm.HalfNormal(f"{key}_sd", 1) * scores)[code[seen]]
        pm.Binomial("X", cells["K"][seen], logit_p=link, observed=cells["X"][seen])
        options = {"chains": 4, "cores": 2, "nuts_sampler": "nutpie", "progressbar": False}
        posterior = pm.sample(draws, tune=draws, random_seed=seed, **options).posterior
    links = posterior["intercept"].values[..., None]
    for key, code in zip(keys, codes, strict=True):
        links = links + posterior[key].values[..., code]
    people = np.eye(codes[0].max() + 1)[codes[0]] * cells["N"].to_numpy()[:, None]
    return expit(links) @ (people / people.sum(axis=0))


def main():
    from gmle_ppl.datasets import tel_aviv_style

    draws = fit_textbook(tel_aviv_style()).posterior["mean_p"].values
    low, high = np.quantile(draws, [0.025, 0.975])
    print("| data | mean p | 95% interval |\n|---|---|---|")
    print(f"| Tel-Aviv-style (synthetic) | {draws.mean():.3f} | {low:.3f} to {high:.3f} |")


if __name__ == "__main__":
    main()
