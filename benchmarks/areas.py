"""The default GMLE and the posterior against MRP, on real populations with areas."""

from dataclasses import replace

import numpy as np
import xarray as xr

import gmle_ppl as gp
from benchmarks.populations import HELD_OUT, TUNED_ON, populations
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.baselines.mrp import MRPFit, fit_mrp
from gmle_ppl.model import Model, model_of
from gmle_ppl.priors import LogNormal
from gmle_ppl.simulation import run_study
from gmle_ppl.terms.term import Terms

PEOPLE = 1500
SETTINGS = {
    "random": {},
    "random, area predictors": {"with_predictors": True},
    "selective": {"selective": True},
}
NEARLY_FLAT = {"pooled": LogNormal(0.3, 1.5), "slope": LogNormal(2.5, 0.0)}


def textbook_mrp(strata, rng):
    """Random intercepts for the keys and a slope for each area predictor, and nothing else."""
    usual = [term for term in model_of(strata).terms.outcome if term.kind in NEARLY_FLAT]
    terms = tuple(replace(term, prior=NEARLY_FLAT[term.kind]) for term in usual)
    return MRPFit.of_model(Model(strata, Terms(outcome=terms)))


def finite_mrp(strata, rng):
    return fit_mrp(strata.specify(target="finite"))


def finite_gmle(strata, rng):
    return gp.fit_gmle(strata, target="finite")


def finite_posterior(strata, rng):
    return gp.fit_dp(strata, target="finite", rng=rng, cores=1, draws=150, chains=2)


def study(files, setting, ours, runs, seed):
    estimators = {"textbook": textbook_mrp, "mrp": finite_mrp, "ours": ours}
    usable = [p for p in populations(files) if p.predictors.shape[1] or "predictors" not in setting]
    studies = [
        run_study(
            [each.design(PEOPLE, **SETTINGS[setting])],
            estimators,
            by=each.keys.columns[0],
            repetitions=runs,
            rng=seed + number,
            n_jobs=-1,
        )[["rmse", "coverage", "domain_rmse", "domain_width", "domain_coverage", "failures"]]
        for number, each in enumerate(usable)
    ]
    return xr.concat(studies, "design")


def summary(found):
    assert not found["failures"].any()
    ours, ratios = found.sel(estimator="ours"), []
    for name in ("textbook", "mrp"):
        other = found.sel(estimator=name)
        ratios.append(np.exp(np.log(ours["domain_rmse"] / other["domain_rmse"]).mean()).item())
        ratios.append(np.sqrt((ours["rmse"] ** 2).sum() / (other["rmse"] ** 2).sum()).item())
    textbook = found.sel(estimator="textbook")
    coverages = [
        f"{ours[name].mean():.3f} ({textbook[name].mean():.3f})"
        for name in ("domain_coverage", "coverage")
    ]
    return *ratios, (ours["domain_width"] / textbook["domain_width"]).mean().item(), *coverages


def rows(ours, runs, settings, seed):
    for setting in settings:
        halves = [study(files, setting, ours, runs, seed) for files in (TUNED_ON, HELD_OUT)]
        for name, found in zip(("tuned on", "held out"), halves, strict=True):
            yield setting, name, *summary(found)
        yield setting, "all", *summary(xr.concat(halves, "design"))


if __name__ == "__main__":
    seed = fresh_seed()
    header = ["response", "files", "areas ÷ textbook", "overall ÷ textbook", "areas ÷ `mrp`"]
    header += ["overall ÷ `mrp`", "area width", "area coverage", "overall coverage"]
    print_table(header, rows(finite_gmle, 12, SETTINGS, seed))
    print_table(header, rows(finite_posterior, 2, ["random", "selective"], seed))
