"""Time `read_strata` on files of a million rows, against pandas doing the least that would do.

Run ``python -m benchmarks.reading [seed]``.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gmle_ppl as gp
from benchmarks.reporting import fresh_seed, print_table, seconds

KEYS = ["area", "age"]


def tables(rng, rows):
    """Yield a name, a table and the options that read it."""
    trials = rng.poisson(2, rows)
    counts = pd.DataFrame({"x": rng.binomial(trials, 0.4), "k": trials})
    yield "counts", counts, {}
    yield "numbered strata", counts.assign(stratum=counts.index), {}
    yield "named strata", counts.assign(stratum="area " + counts.index.astype(str)), {}
    people = pd.DataFrame(
        {
            "area": np.char.add("area ", rng.integers(3000, size=rows).astype(str)),
            "age": rng.integers(8, size=rows),
            "y": rng.integers(2, size=rows),
        }
    )
    options = {"outcome": "y", "strata": KEYS}
    yield "respondents", people, options
    design = {"w": rng.lognormal(5, 1, rows), "psu": rng.integers(500, size=rows)}
    options = options | {"weight": "w", "cluster": "psu"}
    yield "respondents with weights and clusters", people.assign(**design), options


def with_pandas(path, options):
    table = pd.read_csv(path)
    return table.groupby(KEYS)["y"].agg(["sum", "count"]) if options else table


def timings(rng, folder, rows=10**6):
    for name, table, options in tables(rng, rows):
        table.to_csv(path := folder / "large.csv", index=False)
        ours = seconds(partial(gp.read_strata, path, **options))
        baseline = seconds(partial(with_pandas, path, options))
        yield name, ours, baseline, ours / baseline


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    with tempfile.TemporaryDirectory() as name:
        header = ["a million rows", "seconds", "pandas, with no checks", "times as long"]
        print_table(header, timings(rng, Path(name)))
