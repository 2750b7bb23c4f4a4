"""Categories and numbers on real populations, against multinomial MRP and a linear mixed model.

``python -m benchmarks.outcomes [seed] [runs]``. It needs GMLE_PPL_REFERENCE_DATA.
"""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, optimize, sparse
from scipy.special import softmax

import gmle_ppl as gp
from benchmarks.designs import reference_table
from benchmarks.reporting import fresh_seed, print_table

PEOPLE = 1500
# Choices were made on the first half alone.
CATEGORIES = {
    "tuned on": [
        "outcomes/cps_vote_method_cat",
        "outcomes/king_education_ord",
        "populations/acs_puma_marital_cat",
    ],
    "held out": [
        "outcomes/ipums80_work_cat",
        "outcomes/cces16_ideology_ord",
        "populations/ces20_religion_cat",
    ],
}
NUMBERS = {
    "tuned on": ["populations/acs_puma_income_units"],
    "held out": ["outcomes/census2000_income_units", "outcomes/ipums80_income_units"],
}


@dataclass(frozen=True)
class Population:
    """One row a person: the keys, of which the first is the area, and the answer "y"."""

    name: str
    people: pd.DataFrame
    family: str
    categories: list | None = None

    @classmethod
    def read(cls, path):
        table, name = reference_table(path), path.split("/")[1]
        if "N" not in table:
            return cls(name, table.rename(columns={table.columns[-1]: "y"}), "normal")
        keys = list(table.columns[: table.columns.get_loc("N")])
        cells = table.drop(columns="N").melt(keys, var_name="y")
        people = cells.loc[cells.index.repeat(cells.pop("value"))].reset_index(drop=True)
        family = "ordinal" if name.endswith("ord") else "categorical"
        return cls(name, people, family, list(cells["y"].unique()))

    @property
    def keys(self):
        return list(self.people.columns[:-1])

    @cached_property
    def frame(self):
        return self.people.groupby(self.keys).size().rename("N").reset_index()

    @cached_property
    def scores(self):
        """Each person's number, or their indicator of each category."""
        y = self.people["y"]
        return pd.get_dummies(y)[self.categories] * 1.0 if self.categories else y.to_frame()

    @cached_property
    def area_truth(self):
        return self.scores.groupby(self.people[self.keys[0]]).mean()

    def draw(self, rng):
        return self.people.iloc[rng.choice(len(self.people), PEOPLE, replace=False)]

    def compare(self, rows, estimators="gmle", **options):
        strata = gp.read_strata(
            rows, outcome="y", family=self.family, categories=self.categories,
            strata=self.keys, frame=self.frame, size="N",
        )  # fmt: skip
        options = {"target": "finite", "by": self.keys[0], "progress": False} | options
        return gp.compare(strata, estimators=estimators, **options)

    def indicators(self, rows):
        """Return the model matrix of an intercept and every key's levels, and each column's key."""
        codes = [pd.Categorical(rows[k], self.frame[k].unique()) for k in self.keys]
        blocks = [np.ones((len(rows), 1)), *(pd.get_dummies(c).to_numpy(float) for c in codes)]
        return np.hstack(blocks), np.repeat(range(len(blocks)), [b.shape[1] for b in blocks])

    def by_area(self, cells):
        """Post-stratify the cells' values."""
        size, area = self.frame["N"], self.frame[self.keys[0]]
        sums = pd.DataFrame(cells).mul(size, axis=0).groupby(area).sum()
        return sums.div(size.groupby(area).sum(), axis=0).to_numpy()


def linear_mixed_model(population, rows):
    """Areas' means under y ~ (1 | key) + ..., by restricted maximum likelihood, as lme4 fits it."""
    x, key = population.indicators(rows)
    y, gram = rows["y"].to_numpy(float), x.T @ x

    def solved(ratios):
        scale = np.append(1, ratios)[key]
        factor = linalg.cho_factor(gram * np.outer(scale, scale) + np.diag(key > 0))
        effects = scale * linalg.cho_solve(factor, scale * (y @ x))
        deviance = 2 * np.log(factor[0].diagonal()).sum()
        return deviance + (y.size - 1) * np.log(y @ (y - x @ effects)), effects

    best = optimize.minimize(lambda ratios: solved(ratios)[0], np.full(key.max(), 0.2))
    return population.by_area(population.indicators(population.frame)[0] @ solved(best.x)[1])


def multinomial_mrp(population, rows):
    """Areas' shares under a multinomial logit with (1 | key) + ..., by Laplace's approximation.

    As in Bambi and brms, the first category is the reference, and each other has its own spreads,
    with half-normal priors. Their mode is taken on the log scale.
    """
    x, key = population.indicators(rows)
    y = population.scores.loc[rows.index].to_numpy()[:, 1:]
    others, x = y.shape[1], sparse.csr_array(x)
    term = (key + np.arange(others)[:, None] * (key.max() + 1)).ravel()
    effects, variances = np.zeros(term.size), np.full(term.max() + 1, 0.1)

    def shares(matrix):
        links = matrix @ effects.reshape(others, -1).T
        return softmax(np.pad(links, ((0, 0), (1, 0))), axis=1)

    for _ in range(25):
        variances[:: key.max() + 1] = 2.5**2
        p, precision = shares(x)[:, 1:], 1 / variances[term]
        both = sparse.hstack([x * column[:, None] for column in p.T])
        own = sparse.block_diag([x.T * column @ x for column in p.T])
        covariance = linalg.inv((own - both.T @ both).toarray() + np.diag(precision))
        effects += covariance @ ((x.T @ (y - p)).T.ravel() - precision * effects)
        fitted = np.bincount(term, 1 - covariance.diagonal() * precision)
        # MacKay's update, with the prior's and the log scale's terms.
        update = np.bincount(term, effects**2) + variances
        variances = np.sqrt(variances * update / (fitted + variances / 2.5**2))
    return population.by_area(shares(population.indicators(population.frame)[0]))


def scored(result, area_truth, truth):
    areas = result.domain_table.xs("gmle", level="estimator").loc[area_truth.index]
    whole = result.table.loc["gmle"]
    return {
        "ours": np.mean((areas["estimate"] - area_truth) ** 2),
        "areas": area_truth.between(areas["low"] - 1e-9, areas["high"] + 1e-9).mean(),
        "whole": whole["low"] <= truth <= whole["high"],
        "area width": np.mean(areas["high"] - areas["low"]),
        "whole width": whole["high"] - whole["low"],
        "whole error": (whole["estimate"] - truth) ** 2,
    }


def accuracy(population, runs, rng):
    """Return the ratio of area RMSE, coverages, and the widths over what the errors call for."""
    by_area, overall, found, leads = population.area_truth, population.scores.mean(), [], []
    for _ in range(runs):
        result = population.compare(rows := population.draw(rng))
        parts = result.categories if population.categories else {"y": result}
        rival = multinomial_mrp if population.categories else linear_mixed_model
        theirs = {"theirs": np.mean((rival(population, rows) - by_area.to_numpy()) ** 2)}
        found += [scored(part, by_area[c], overall[c]) | theirs for c, part in parts.items()]
        if population.categories:
            a, b = rng.choice(population.categories, 2, replace=False)
            lead = parts.difference(a, b)
            leads.append(scored(lead, by_area[a] - by_area[b], overall[a] - overall[b]))
    mean = pd.DataFrame(found).mean()
    return (
        np.sqrt(mean["ours"] / mean["theirs"]),
        mean["areas"],
        mean["whole"],
        mean["area width"] / np.sqrt(mean["ours"]) / 3.92,
        mean["whole width"] / np.sqrt(mean["whole error"]) / 3.92,
        *(pd.DataFrame(leads).mean()[["areas", "whole"]] if leads else ()),
    )


def outlier(population, rng):
    """How far one value of 1,000 times the median moves any other area, over the whole's move."""
    rows = population.draw(rng)
    changed = rows.assign(y=np.append(1000 * rows["y"].median(), rows["y"].iloc[1:]))
    before, after = (population.compare(each) for each in (rows, changed))
    moves = (after.domain_table["estimate"] - before.domain_table["estimate"]).drop(rows.iloc[0, 0])
    lme = np.ravel(linear_mixed_model(population, changed) - linear_mixed_model(population, rows))
    whole = (after.table["estimate"] - before.table["estimate"]).iloc[0]
    others = population.area_truth.index != rows.iloc[0, 0]
    raw = changed["y"].mean() - rows["y"].mean()
    return moves.abs().max() / whole, np.abs(lme[others]).max() / raw


def selective(family, runs, rng, strata=1000):
    """Half the strata respond three times as often, and answer differently. Nothing says which."""
    eager = np.arange(strata) % 2
    means = np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]]) if family != "normal" else np.c_[[0, 1]]
    errors = []
    for _ in range(runs):
        stratum = np.repeat(np.arange(strata), rng.poisson(1 + 2 * eager))
        own = means[eager[stratum]]
        y = rng.normal(own[:, 0]) if family == "normal" else rng.multinomial(1, own).argmax(axis=1)
        frame = pd.DataFrame({"stratum": range(strata)})
        rows = pd.DataFrame({"stratum": stratum, "y": y})
        sample = gp.read_strata(rows, outcome="y", family=family, strata="stratum", frame=frame)
        result = gp.compare(sample, estimators=["naive", "gmle"], covariates=[], target="strata")
        errors.append(result.table["estimate"].to_numpy().reshape(-1, 2).T - means.mean(axis=0))
    naive, gmle = np.linalg.norm(np.mean(errors, axis=0), axis=1)
    return family, naive, gmle, 1 - gmle / naive


def main():
    rng = np.random.default_rng(fresh_seed())
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 10
    header = ["files", "population", "area RMSE ratio", "area coverage", "overall coverage"]
    header += ["area width / needed", "overall width / needed"]
    for halves, times, more in (
        (CATEGORIES, 1, ["leads by area", "leads overall"]),
        (NUMBERS, 6, []),
    ):
        named = ((half, Population.read(path)) for half, paths in halves.items() for path in paths)
        rows = ((half, each.name, *accuracy(each, runs * times, rng)) for half, each in named)
        print_table(header + more, rows)
    incomes = [Population.read(path) for paths in NUMBERS.values() for path in paths]
    worst = ((p.name, *np.max([outlier(p, rng) for _ in range(3)], axis=0)) for p in incomes)
    print_table(["one outlier", "worst other area / whole", "the same, mixed model"], worst)
    biases = (selective(family, 2 * runs, rng) for family in ("categorical", "ordinal", "normal"))
    print_table(["selective response", "naive's bias", "gmle's bias", "share removed"], biases)


if __name__ == "__main__":
    main()
