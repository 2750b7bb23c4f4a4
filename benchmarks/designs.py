"""The designs of the accuracy and coverage benchmarks."""

import os
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import gmle_ppl as gp
from gmle_ppl.simulation import Design

MODELS = {"Poisson": None, "kappa 1": 1, "kappa 3": 3}


def reference_table(name):
    """Read one of the real data files from the folder that GMLE_PPL_REFERENCE_DATA names."""
    return pd.read_csv(Path(os.environ["GMLE_PPL_REFERENCE_DATA"]) / f"{name}.csv")


def response(z, invited):
    """Turn a standardised propensity into lambda, with mean near 1, or into pi."""
    return np.exp(0.6 * z - 0.18) if invited is None else expit(z - 0.2)


def normal(base, correlation, invited, rng, n):
    z, noise = rng.normal(size=(2, n))
    mixed = correlation * z + np.sqrt(1 - correlation**2) * noise
    return response(z, invited), expit(logit(base) + 0.8 * mixed)


def clusters(invited, rng, n):
    kind = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return response(np.array([0.8, -0.3, -1.3])[kind], invited), np.array([0.05, 0.15, 0.4])[kind]


def skewed(invited, rng, n):
    z = 1 - rng.gamma(2, 0.5, n)
    return response(1.4 * z, invited), rng.beta(0.6 * np.exp(-0.5 * z).clip(0, 8), 5)


def curved(invited, rng, n):
    z, noise = rng.normal(size=(2, n))
    return response(z, invited), expit(1.9 - 0.5 * z**2 + 0.3 * noise)


def spike(invited, rng, n):
    z = rng.uniform(-1.7, 1.7, n)
    at_risk = rng.random(n) < expit(-1 + 0.7 * z)
    return response(z, invited), at_risk * rng.uniform(0.2, 0.7, n)


def hidden_group(share, rate, invited, rng, n):
    """A group that almost never responds, and whose p is far from the others'."""
    hidden = rng.random(n) < share
    return np.where(hidden, rate, 2.0 if invited is None else 0.7), np.where(hidden, 0.9, 0.2)


def far_designs():
    """24 designs of the reference's own family and 24 of other shapes, all far from 0.5."""
    shapes = {
        f"normal {base}, r = {correlation}": partial(normal, base, correlation)
        for base, correlation in product((0.05, 0.3), (0, -0.8))
    }
    shapes |= {shape.__name__: shape for shape in (clusters, skewed, curved, spike)}
    return [
        Design.from_parameters(f"{name}, {model}, n = {n}", partial(shape, kappa), n, invited=kappa)
        for (name, shape), (model, kappa), n in product(shapes.items(), MODELS.items(), (200, 2000))
    ]


def hard_designs():
    """Much mass near zero response, with a different p there."""
    return [
        Design.from_parameters(
            f"{share:.0%} at rate {rate}, {'Poisson' if kappa is None else 'kappa 4'}, n = {n}",
            partial(hidden_group, share, rate, kappa),
            n,
            invited=kappa,
        )
        for (share, rate), kappa, n in product(
            [(0.3, 0.0), (0.3, 0.02), (0.1, 0.1)], (None, 4), (50, 500, 5000)
        )
    ]


def real_populations():
    """Six real populations, as strata without sizes."""
    tables = {name: reference_table(name) for name in ("chem97_schools", "flights_2013", "surgery")}
    cces = reference_table("cces18_cells").groupby(["state", "eth", "age"])[["X_full", "K_full"]]
    tables["cces18"] = cces.sum().set_axis(["X", "K"], axis=1)
    districts = reference_table("api_schools").groupby("district")["high_ell"]
    tables["api_schools"] = districts.agg(X="sum", K="count")
    polls = reference_table("election88_polls").groupby(["state", "edu", "black"])["bush"]
    tables["election88"] = polls.agg(X="sum", K="count")
    return {name: gp.Strata(t["X"][t["K"] > 0], t["K"][t["K"] > 0]) for name, t in tables.items()}


def real_designs():
    """The real populations, thinned to a mean K of 1 and of 3."""
    return [
        Design.thinned(f"{name}, mean K {mean}", population, mean / population.trials.mean())
        for (name, population), mean in product(real_populations().items(), (1, 3))
    ]


def sized_survey(slope, mean_trials, invited, n):
    """A fixed population in which p depends on size. The target is sum(N p) / sum(N)."""
    rng = np.random.default_rng(n)
    log_size, z, noise = rng.normal(size=(3, n))
    size = np.ceil(np.exp(6 + 1.2 * log_size))
    p = expit(-0.7 + slope * log_size - 0.4 * z + 0.4 * noise)
    rate = response(z, invited)

    def draw(rng):
        if invited is None:
            trials = rng.poisson(mean_trials * rate * size / size.mean())
        else:
            trials = rng.binomial(invited, rate)
        return gp.Strata(rng.binomial(trials, p), trials, invited, size)

    model = f"mean K {mean_trials}" if invited is None else f"kappa {invited}"
    return Design(f"size slope {slope}, {model}, n = {n}", draw, np.average(p, weights=size))


def sized_designs():
    kinds = [(1, None), (10, None), (None, 4)]
    return [
        sized_survey(slope, *kind, n) for slope, kind, n in product((0.6, -0.6), kinds, (200, 2000))
    ]


def domain_survey(rng, n=3000):
    """A minority, a tenth of the population, at p = 0.2 among others at 0.6; it responds less."""
    minority = np.arange(n) < n // 10
    size = np.ceil(rng.lognormal(6, 1, n))
    trials = rng.poisson(np.where(minority, 1.0, 2.0) * size / size.mean())
    p = rng.beta(*(10 * np.where(minority, [[0.2], [0.8]], [[0.6], [0.4]])))
    return gp.Strata(rng.binomial(trials, p), trials, size=size, keys={"minority": minority})


def confounded_arms(effect, n, people, rng):
    """Treatment goes mostly to high-risk strata, and adds `effect` to every stratum's p."""
    risk = rng.uniform(-1, 1, n)
    treated = expit(1.5 * risk)
    trials = rng.poisson(people * np.array([treated, 1 - treated]))
    successes = rng.binomial(trials, 0.4 + 0.25 * risk + np.array([[effect], [0]]))
    return tuple(map(gp.Strata, successes, trials))


def well_observed_designs():
    """Mean p is all but identified, so the interval has no slack to spare."""

    def parameters(rate, spread, rng, n):
        return np.full(n, rate), expit(-1 + spread * rng.normal(size=n))

    return [
        Design.from_parameters(
            f"rate {rate}, spread {spread}, n = {n}",
            partial(parameters, rate, spread),
            n,
            invited=kappa,
        )
        for (rate, kappa), spread, n in product([(12.0, None), (0.95, 6)], (0.0, 1.5), (50, 5000))
    ]


def survey_of_scale(strata, mean_trials, rng):
    """A sample of any size for timing."""
    rate, p = normal(0.3, -0.8, None, rng, strata)
    trials = rng.poisson(mean_trials * rate)
    return gp.Strata(rng.binomial(trials, p), trials)


def unrelated_designs():
    """Response varies, and p varies, but neither says anything of the other."""

    def parameters(base, spread, invited, rng, n):
        z, noise = rng.normal(size=(2, n))
        return response(z, invited), expit(logit(base) + spread * noise)

    models = {"Poisson": None, "kappa 2": 2, "kappa 4": 4}
    return [
        Design.from_parameters(
            f"unrelated {base}, spread {spread}, {model}, n = {n}",
            partial(parameters, base, spread, kappa),
            n,
            invited=kappa,
        )
        for (base, spread), (model, kappa), n in product(
            [(0.1, 0.8), (0.35, 0.3), (0.5, 1.2)], models.items(), (200, 2000)
        )
    ]


def random_classes(count, n, rng):
    """Designs of 3 to 5 classes, each with a random share, Poisson rate and p."""

    def parameters(shares, rates, proportions, rng, n):
        kind = rng.choice(shares.size, n, p=shares)
        return rates[kind], proportions[kind]

    designs = []
    for number in range(count):
        classes = rng.integers(3, 6)
        shares, p = rng.dirichlet(np.full(classes, 4)), rng.uniform(0.05, 0.95, classes)
        rates = np.exp(rng.uniform(np.log(0.4), np.log(4), classes))
        draw = partial(parameters, shares, rates, p)
        designs.append(Design.from_parameters(f"classes {number}", draw, n, truth=shares @ p))
    return designs


def fixed_strata(name, p, draw_trials, *, invited=None, size=None):
    """The same strata in every run, so that the truth is their own mean."""

    def draw(rng):
        trials = draw_trials(rng)
        trials[0] += not trials.any()
        return gp.Strata(rng.binomial(trials, p), trials, invited, size)

    return Design(name, draw, np.average(p, weights=size))


def random_design(number, rng):
    """2 to 5,000 strata, with the model, the tails of size or kappa, and p's law all at random."""
    n = int(np.exp(rng.uniform(np.log(2), np.log(5001))))
    kind = rng.choice(["plain", "sizes", "kappa", "kappa and sizes"])
    scale = 1 + rng.pareto(1.0, n) if rng.random() < 0.5 else rng.lognormal(0, 1.2, n)
    z, noise = rng.normal(size=(2, n))
    trend = rng.choice([0, 0.15, -0.3]) * np.log(scale) * (kind != "plain")
    base, slope, spread = rng.uniform(-2.5, 1), rng.choice([0, 0.5, -0.8]), rng.uniform(0, 1)
    p = expit(base + trend + slope * z + spread * noise)
    # Few strata get enough observations to say something.
    mean = max(np.exp(rng.uniform(np.log(0.7), np.log(100))), 60 / n)
    size = scale if "sizes" in kind else None
    name = f"random {number}: {kind}, n = {n}, mean K {mean:.1f}"
    if "kappa" in kind:
        invited = np.ceil(2 * mean * scale / np.median(scale)).astype(int)
        draw = partial(_binomial, invited, expit(z * rng.uniform(0, 1)))
        return fixed_strata(name, p, draw, invited=invited, size=size)
    exposure = np.ones(n) if size is None else size / np.median(size)
    rates = mean * exposure * np.exp(z * rng.uniform(0, 0.8))
    return fixed_strata(name, p, partial(_poisson, rates), size=size)


def _binomial(invited, rates, rng):
    return rng.binomial(invited, rates)


def _poisson(rates, rng):
    return rng.poisson(rates)
