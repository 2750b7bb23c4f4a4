"""Score estimators by how well they predict the outcomes of people whom they did not see."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.comparison.registry import Choice, Estimator, chosen_estimators
from gmle_ppl.comparison.reported import answer_of, has_strata_of, ignorable
from gmle_ppl.comparison.result import whole_seed
from gmle_ppl.data.strata import Strata
from gmle_ppl.families.family import BOUNDARY
from gmle_ppl.fit import Fit
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.progress import progress_bar
from gmle_ppl.target import Target
from gmle_ppl.validation import Checker


def cross_validate(
    strata: Strata,
    estimators: Choice = ("mrp", "gmle"),
    *,
    folds: int = 5,
    rng: Seed = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Split the people into folds, and predict each fold's outcomes from the other folds.

    Only outcomes are scored, and not who responded. A survey's clusters stay whole, and its weights
    count. No score can show how an estimator does on the people who never respond.

    Parameters
    ----------
    strata
        The data.
    estimators
        As in `compare`. Each must give a value for every stratum, as a fit or as an array.
    folds
        Each estimator is fitted once for each fold.
    rng
        A seed for the folds, and for the estimators.
    progress
        Show a bar on a terminal.

    Returns
    -------
    pandas.DataFrame
        By estimator, from the best: "elpd", the sum of the held-out outcomes' log-likelihoods; its
        "difference" from the best; and "se", the standard error of that difference.
    """
    if not isinstance(strata, Strata):
        raise ValueError(f"strata must be Strata; got {type(strata).__name__}")
    if not strata.binary:
        raise ValueError(
            f"cross_validate needs a binary outcome; got family={strata.family_name!r}"
        )
    chosen, strata = chosen_estimators(estimators), ignorable(strata)
    for_folds, for_estimators = np.random.SeedSequence(whole_seed(rng)).spawn(2)
    people = _People.of(strata, folds, np.random.default_rng(for_folds))
    scores = {name: np.zeros(people.stratum.size) for name in chosen}
    with progress_bar("Cross-validating", folds * len(chosen), enabled=progress) as advance:
        for fold in range(folds):
            held, training, fits = people.fold == fold, people.without(fold, strata), []
            for name, estimator in chosen.items():
                # Fits that are kept together share the work that they have in common.
                fits.append(fit := _fit(name, estimator, training, for_estimators))
                scores[name][held] = _scores(name, fit, people.stratum[held], people.outcome[held])
                advance(1)
    elpd = pd.Series({name: people.total(score) for name, score in scores.items()})
    elpd = elpd.sort_values(ascending=False, kind="stable").rename_axis("estimator")
    with np.errstate(invalid="ignore"):
        errors = [people.error(scores[name] - scores[elpd.index[0]]) for name in elpd.index]
    return pd.DataFrame({"elpd": elpd, "difference": elpd - elpd.iloc[0], "se": errors})


@dataclass(frozen=True, eq=False)
class _People:
    """The observed people, in groups of `count` who are alike. The weights have a mean of 1."""

    stratum: IntArray
    outcome: FloatArray
    count: IntArray
    weight: FloatArray
    cluster: IntArray
    fold: IntArray

    @classmethod
    def of(cls, strata: Strata, folds: int, rng: np.random.Generator) -> "_People":
        """Deal a survey's clusters, or else single people, into folds of about one size."""
        if strata.survey is not None:
            stratum, outcome, weight = strata.survey.respondents()
            clusters = strata.survey.cluster[strata.survey.stratum >= 0]
            cluster = np.unique(clusters, return_inverse=True)[1]
            _check_folds(folds, int(cluster.max()) + 1, "clusters")
            fold = rng.permutation(cluster.max() + 1)[cluster] % folds
            return cls(stratum, outcome, np.ones_like(fold), weight / weight.mean(), cluster, fold)
        _check_folds(folds, int(strata.trials.sum()), "observations")
        seen = np.flatnonzero(strata.trials)
        refuse_above(2 * seen.size * folds, MAX_MATRIX_ENTRIES, "counts in all the folds")
        by_outcome = np.array([strata.trials - strata.successes, strata.successes])[:, seen]
        counts = rng.multinomial(by_outcome, np.full(folds, 1 / folds))
        groups: Any = np.nonzero(counts)
        outcome, place, fold = groups
        each = np.arange(fold.size)
        return cls(seen[place], outcome * 1.0, counts[groups], np.ones(fold.size), each, fold)

    def without(self, fold: int, strata: Strata) -> Strata:
        """Return the strata as they would be if a fold's people had not responded."""
        kept, survey = self.count * (self.fold != fold), strata.survey
        if survey is not None:
            stratum = np.array(survey.stratum)
            stratum[stratum >= 0] = np.where(kept, self.stratum, -1)
            survey = replace(survey, stratum=stratum)
        successes, trials = (
            np.bincount(self.stratum, column, len(strata)) for column in (kept * self.outcome, kept)
        )
        return strata.replace(successes=successes, trials=trials, survey=survey)

    def total(self, scores: FloatArray) -> float:
        """Return the weighted sum of one score a person."""
        return float(np.sum(self.count * self.weight * scores))

    def error(self, scores: FloatArray) -> float:
        """Return the standard error of `total`, from the differences between clusters."""
        departures = scores - self.total(scores) / self.count.sum()
        totals = np.bincount(self.cluster, self.weight * departures)
        # A group of people who are alike is as many clusters of one.
        clusters = np.bincount(self.cluster, self.count) / np.bincount(self.cluster)
        return float(np.sqrt(clusters @ totals**2 * clusters.sum() / (clusters.sum() - 1)))


def _check_folds(folds: int, most: int, what: str) -> None:
    if not (isinstance(folds, Integral) and 2 <= folds <= most):
        raise ValueError(
            f"folds must be a whole number from 2 to the {most:,} {what}; got {folds!r}"
        )


def _fit(name: str, estimator: Estimator, training: Strata, seed: np.random.SeedSequence) -> Fit:
    outcome = answer_of(lambda sample: estimator(sample, np.random.default_rng(seed)), training)
    if not has_strata_of(outcome, training):
        raise ValueError(f"{name!r} must return a fit to the strata, or a value for each of them")
    return outcome


def _scores(name: str, fit: Fit, stratum: IntArray, outcomes: FloatArray) -> FloatArray:
    """Return each person's log-likelihood, which is minus infinity for an outcome ruled out."""
    sample, units = fit.sample, np.arange(len(fit.sample))
    means = fit.estimates(Target(np.ones(units.size), domains=units), 1.0)
    Checker(units.size, "stratum", sample.labels).refuse(
        np.isnan(means) & np.isin(units, stratum),
        "{!r} has no estimate once a fold is held out, so it cannot be scored",
        np.full(units.size, name, object),
    )
    family, person = sample.statistics[sample.parameter].family, (outcomes, np.ones(outcomes.size))
    scores = family.log_likelihood(*person, family.link(means[stratum])) + family.constant(*person)
    return np.where(scores < -BOUNDARY / 2, -np.inf, scores)
