"""Time and space to save and load a result, with and without domains."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gmle_ppl as gp
from benchmarks.reporting import fresh_seed, print_table, seconds

AREAS, AGES, INCOMES = 60, 5, 4


def poll(rng):
    """Synthetic strata: each area crossed with age and income."""
    area, age, income = np.indices((AREAS, AGES, INCOMES)).reshape(3, -1)
    size = rng.lognormal(7, 0.8, area.size).round()
    trials = rng.poisson(2 * size / size.mean())
    p = 1 / (1 + np.exp(-rng.normal(0, 0.4, AREAS)[area] - 0.2 * (age - 2)))
    keys = {"area": area, "age": age, "income": income}
    return gp.Strata(rng.binomial(trials, p), trials, size=size, keys=keys)


def measure(result, path):
    save, load = partial(result.save, path), partial(gp.load, path)
    save()
    load()
    return seconds(save), seconds(load), path.stat().st_size / 1e6


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    compare, strata = partial(gp.compare, rng=rng, progress=False), poll(rng)
    example = gp.datasets.tel_aviv_style()
    results = {
        "a synthetic poll of 1,200 strata, no posterior": compare(strata, posterior=False),
        f"the same in {AREAS} domains": compare(strata, by="area", posterior=False),
        "the same, with its posterior": compare(strata, by="area"),
        "the synthetic example, with its posterior": compare(example),
        "the same, thinned to 20%": compare(example.thin(0.2, rng=rng)),
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = [(name, *measure(each, Path(folder, "result.nc"))) for name, each in results.items()]
    print_table(["result", "save (s)", "load (s)", "MB"], rows)
    none, domains = (save + load for _, save, load, _ in rows[:2])
    print(f"Saving and loading {AREAS} domains takes {domains / none:.2f} times as long as none.\n")
