"""Each feature's time over that of a plain comparison, through the API and the command."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import gmle_ppl as gp
from benchmarks.reporting import command_seconds, fresh_seed, print_table, seconds

SIZES = [(1000, 20), (100_000, 300)]  # people, areas
REPLICATES = 40
FORMULA = "(1|area) + (1|group) + age + (0 + age|area)"
# The reader's options, then the comparison's, and then any further options of the command.
FEATURES = {
    "plain": ({}, {}, []),
    '`target="finite"`': ({}, {"target": "finite"}, []),
    "a formula with pooled slopes": ({}, {"covariates": FORMULA}, []),
    "differences and ranks": ({}, {}, ["--differences", "--ranks"]),
    "weights and clusters": ({"weight": "w", "cluster": "psu"}, {}, []),
    "replicate weights": ({"weight": "w", "replicates": "r_*", "replicate_factor": 0.1}, {}, []),
    "four categories": ({"outcome": "party", "family": "categorical"}, {}, []),
    "a number": ({"outcome": "income", "family": "normal"}, {}, []),
}


def write_survey(people, areas, folder, rng):
    frame = pd.MultiIndex.from_product([range(areas), range(5), list("abcdefgh")])
    frame = frame.to_frame(index=False, name=["area", "age", "group"])
    link = rng.normal(0, 0.3, areas)[frame["area"]] + 0.2 * frame["age"] - 0.5
    frame["area"] = frame["area"].map("area {}".format)
    frame["N"] = np.ceil(rng.lognormal(6, 0.7, len(frame)))
    drawn = rng.choice(len(frame), people, p=frame["N"] / frame["N"].sum())
    latent = link.to_numpy()[drawn] + rng.logistic(size=people)
    rows = frame.iloc[drawn, :3].assign(
        y=1 * (latent > 0),
        party=np.array(list("wxyz"))[(4 * expit(latent)).astype(int)],
        income=np.exp(7 + latent / 3).round(),
        w=rng.lognormal(0, 0.3, people).round(3),
        psu=rng.integers(people // 20, size=people),
    )
    factors = rng.choice([0.5, 1.5], (REPLICATES, people))
    rows.assign(**{f"r_{n}": (rows["w"] * f).round(3) for n, f in enumerate(factors)}).to_csv(
        folder / "replicates.csv", index=False
    )
    rows.to_csv(folder / "people.csv", index=False)
    frame.to_csv(folder / "frame.csv", index=False)


def timings(folder):
    usual = {"outcome": "y", "frame": str(folder / "frame.csv"), "size": "N"}
    keys, found = ["area", "age", "group"], {}

    def run(path, reading, options, more):
        strata = gp.read_strata(path, strata=keys, **usual | reading)
        result = gp.compare(strata, by="area", posterior=False, progress=False, **options)
        return more and (result.domains.differences(), result.domains.ranks())

    for name, (reading, options, more) in FEATURES.items():
        path = folder / ("replicates.csv" if "replicates" in reading else "people.csv")
        named = usual | reading | options | {"strata": ",".join(keys), "by": "area"}
        flags = [f"--{option.replace('_', '-')}={value}" for option, value in named.items()]
        command = ("-m", "gmle_ppl", "compare", path, "--no-posterior", *flags, *more)
        run(path, reading, options, more)  # The first call pays for imports.
        api = seconds(partial(run, path, reading, options, more), 0.7)
        found[name] = np.array([api, command_seconds(*command, budget=0.1)])
    return found


if __name__ == "__main__":
    rng, columns = np.random.default_rng(fresh_seed()), []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            write_survey(*size, Path(name), rng)
            columns.append(timings(Path(name)))
    header = [f"{people:,} people, {way}" for people, _ in SIZES for way in ("API", "command")]
    plain = np.concatenate([column.pop("plain") for column in columns])
    rows = [[name, *np.concatenate([c[name] for c in columns]) / plain] for name in columns[0]]
    print_table(["feature", *header], [["plain, in seconds", *plain], *rows])
