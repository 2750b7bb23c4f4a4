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
