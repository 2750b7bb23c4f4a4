"""Seconds for each feature, from 100 to 1,000,000 strata and mean K from 1 to 1,000."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gmle_ppl as gp
from benchmarks.designs import survey_of_scale
from benchmarks.reporting import command_seconds, fresh_seed, print_table, seconds

SCALES = [(100, 1), (10**4, 1), (10**6, 1), (10**4, 30), (100, 1000), (10**6, 1000)]


def timings(strata, path):
    pd.DataFrame({"x": strata.successes, "k": strata.trials}).to_csv(path, index=False)
    quick = {"posterior": False, "progress": False}
    results = []

    def fit(method):
        return gp.fit_gmle(strata.replace(), method=method)

    features = {
        "reading": partial(gp.read_strata, path),
        **{f"`{method}`": partial(fit, method) for method in ("anchored", "em", "exact")},
        "`anchored` and its interval": lambda: fit("anchored").confidence_interval(),
        "`compare`, with the posterior": lambda: results.append(
            gp.compare(strata.replace(), progress=False)
        ),
        "report": lambda: results[0].to_html(),
        "`contrast`, no posterior": lambda: gp.contrast(
            strata.replace(), strata.replace(), **quick
        ),
        "two domains, no posterior": partial(
            gp.compare, strata, by=np.arange(len(strata)) % 2, **quick
        ),
        "thinning study, 2 runs": partial(
            gp.thinning_check, strata, [0.5], repetitions=2, progress=False
        ),
    }
    column = {name: seconds(work, 0.3) for name, work in features.items()}
    column["the command, no posterior"] = command_seconds(
        "-m", "gmle_ppl", "compare", path, "--no-posterior", budget=0.1
    )
    column["posterior converged"] = "yes" if results[0].converged else "no"
    return column


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    gp.compare(gp.datasets.tel_aviv_style()).to_html()
    with tempfile.TemporaryDirectory() as folder:
        columns = [
            timings(survey_of_scale(*scale, rng), Path(folder) / "counts.csv") for scale in SCALES
        ]
    header = ["strata x mean K", *(f"{strata:,} x {mean:,}" for strata, mean in SCALES)]
    print_table(header, ([name, *(column[name] for column in columns)] for name in columns[0]))
