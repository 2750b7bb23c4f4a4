"""Time multinomial MRP in Bambi: ``python bambi_multinomial.py PEOPLE.csv``.

Bambi needs an older `formulae` than this package does, so it runs in an environment of its own. The
people have keys and a category "y". The chains and draws are those of the binary baseline.
"""

import sys
import time

import arviz as az
import bambi
import pandas as pd
import pymc as pm


def fit(people, draws):
    """Return the seconds that the fit takes, without post-stratifying, and the largest R-hat."""
    start, keys = time.perf_counter(), list(people.columns.drop("y"))
    cells = pd.crosstab([people[key] for key in keys], people["y"])
    cells.columns = names = [f"y{number}" for number in range(cells.shape[1])]
    formula = f"counts({', '.join(names)}) ~ " + " + ".join(f"(1|{key})" for key in keys)
    model = bambi.Model(formula, cells.reset_index(), family="multinomial")
    options = {"chains": 4, "cores": 2, "nuts_sampler": "nutpie", "progressbar": False}
    model.build()
    model.backend.model.named_vars_to_dims.clear()  # nutpie fails on those that Bambi gives.
    trace = pm.sample(draws, tune=draws, model=model.backend.model, random_seed=1, **options)
    return time.perf_counter() - start, az.summary(trace, round_to="none")["r_hat"].max()


if __name__ == "__main__":
    people = pd.read_csv(sys.argv[1], dtype=str, keep_default_na=False)
    fit(people, 10)  # This fills the compilers' caches.
    print(*fit(people, 1000))
