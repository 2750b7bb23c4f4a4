"""Plain sentences on what a result shows and what it assumes, for a reader new to the method."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmle_ppl.comparison.checks import decimals
from gmle_ppl.report.tables import INTERVAL, fixed, percent

_WHOM = {
    "population": "In the whole population",
    "strata": "In the average group",
    "mixture": "In a population of groups like those sampled",
    "": "Among everybody who was called",
}
_RATIOS = {"ratio": "the share with {} is", "odds_ratio": "the odds of {} are"}


def samples(result: Any) -> list[Any]:
    """Return the data of a comparison, or of both arms of a contrast."""
    return [part.sample for part in (result.arms or {"": result}).values()]


def title(result: Any) -> str:
    """Name a report by its data."""
    names = dict.fromkeys(sample.name for sample in samples(result) if sample.name)
    plain = "Treated against control" if result.arms else "An estimated proportion"
    return " against ".join(names) or plain


def answer(result: Any) -> str:
    """Say what was measured, in whom, the estimate, its interval and what it assumes."""
    sample, row = samples(result)[0], result.table.loc[result.leading]
    if np.isnan(row["estimate"]):
        return "No method gave an estimate."
    outcome = getattr(sample, "outcome", "")
    outcome = f"the outcome “{outcome}”" if outcome else "the outcome"
    whom = _WHOM[getattr(sample, "target_name", "")]
    if result.whole is not None:
        whom = f"{whom.replace('whole ', '')} where {result.domain_name} is {result.label}"
    places, measure = decimals(result.table), getattr(result, "measure", "")
    if measure in _RATIOS:
        estimate, low, high = (fixed(row[name], places - 1) for name in INTERVAL)
        claim = f"{_RATIOS[measure].format(outcome)} an estimated {estimate} times as high"
    elif measure:
        estimate, low, high = (
            f"{fixed(100 * abs(row[name]), places - 2)} {'lower' if row[name] < 0 else 'higher'}"
            for name in INTERVAL
        )
        points = estimate.replace(" ", " percentage points ")
        claim = f"the share with {outcome} is an estimated {points}"
    else:
        estimate, low, high = (f"{fixed(100 * row[name], places - 2)}%" for name in INTERVAL)
        claim = f"the share with {outcome} is an estimated {estimate}"
    if measure:
        claim += f" with treatment {'as' if measure in _RATIOS else 'than'} without"
    interval = f"{percent(result.confidence_level)} interval {low} to {high}"
    if row[INTERVAL].isna().any():
        interval = "with no interval"
    if not result.methods[result.leading]:
        return f"{whom}, {claim} ({interval}), on the assumptions of the analyst's own method."
    return f"{whom}, {claim} ({interval}), assuming {_premise(result)}."


def _premise(result: Any) -> str:
    """What the leading row takes for granted of those whom it did not see."""
    sample, is_contrast = samples(result)[0], result.arms
    specs = [each.spec for each in samples(result)]
    spec = specs[0]
    if any(other.odds_ratio != spec.odds_ratio for other in specs):
        return "; ".join(result.assumptions)
    if not hasattr(sample, "keys"):
        clauses = ["that an answer does not depend on which call obtained it"]
    elif spec.odds_ratio == (0, np.inf):
        clauses = ["nothing about the outcomes that were not observed"]
    elif spec.odds_ratio != (1, 1):
        times = " to ".join(f"{ratio:.3g}" for ratio in dict.fromkeys(spec.odds_ratio))
        others = "those not observed in an arm" if is_contrast else "those not observed"
        clauses = [f"that in each group {others} have {times} times the odds of those observed"]
    elif is_contrast:
        clauses = ["that in each group the treated and the untreated are otherwise alike"]
    else:
        clauses = ["that in each group those not observed are like those who were"]
    if spec.min_rate:
        clauses.append(f"that no response rate is under {spec.min_rate:g}")
    if spec.min_relative_rate:
        share = percent(spec.min_relative_rate)
        clauses.append(f"that no response rate is under {share} of what would be expected")
    return _listed(clauses)


def facts(result: Any) -> dict[str, str]:
    """Name the outcome, the strata and the data."""
    parts = samples(result)
    sample, counts = parts[0], [f"{each.trials.sum():,}" for each in parts]
    found = {"Outcome": getattr(sample, "outcome", "")}
    if not hasattr(sample, "keys"):
        found["People"] = f"{len(sample):,} on record, of whom {counts[0]} answered"
        return {**found, "Data": sample.name}
    keys = [str(key) for key in sample.covariates if key not in sample.predictors]
    groups = f"{len(sample):,}" + (f", by {_listed(keys)}" if keys else "")
    if result.arms:
        both = result.overlap["both"]
        groups += f"; {both:.0%} of the population is in groups with both treated and untreated"
        observed = f"{counts[0]} treated and {counts[1]} untreated"
    else:
        empty, observed = np.count_nonzero(sample.trials == 0), counts[0]
        groups += f"; {empty:,} with no observation" if empty else "; all have observations"
        if empty and sample.target_name == "population":
            groups += f", holding {sample.empty_population_share:.0%} of the population"
    if sample.survey is not None:
        observed += ", from a survey with weights or clusters"
    found |= {"Groups (strata)": groups, "Observations": observed}
    if sample.name == parts[-1].name:
        return {**found, "Data": sample.name}
    return {**found, "Treated": sample.name, "Untreated": parts[-1].name}


def agreement(result: Any) -> str:
    """Say which row the answer comes from, and how far the others are from it."""
    estimates, places = result.table["estimate"].dropna(), decimals(result.table)
    if result.leading not in estimates:
        return ""
    sentence = f"The answer above is the row “{result.leading}”."
    if others := estimates.drop(result.leading).tolist():
        span = " to ".join(dict.fromkeys(fixed(end, places) for end in (min(others), max(others))))
        sentence += f" The other {'methods give' if len(others) > 1 else 'method gives'} {span}."
    return sentence


def scope(result: Any) -> str:
    """Say what the intervals are for."""
    if not samples(result)[0].target.at_hand:
        return "Every row aims at the wider population from which these units were drawn."
    sentence = "Every row aims at the very strata in the data."
    if any(sample.empty_share for sample in samples(result)):
        sentence += " An interval may be narrow only because its method assumes more of empty ones."
    return sentence


def tipping(result: Any, value: float) -> str:
    """Say how unlike the observed the others must be for the estimate to be `value`."""
    point = result.tipping_point(value)
    if np.isnan(point.estimate):
        return ""
    goal = f"{value:g}" + (" (no effect)" if value == getattr(result, "null_value", None) else "")
    who = "those not observed would need {} times the odds of those observed in the same group"
    if result.arms:
        who = "the odds ratio would have to be {} in the treated arm, and its inverse in the other"
    sentence = f"No odds ratio brings the estimate to {goal}."
    if 0 < point.estimate < np.inf:
        sentence = f"For the estimate to reach {goal}, {who.format(_ratio(point.estimate))}."
    if np.isnan(point.low) or point.high == 0 or point.low == np.inf:
        return sentence
    if point.low == 0:
        span = "any odds ratio" + ("" if point.high == np.inf else f" up to {_ratio(point.high)}")
    else:
        upward = "upward" if point.high == np.inf else f"to {_ratio(point.high)}"
        span = f"odds ratios from {_ratio(point.low)} {upward}"
    return f"{sentence} The interval includes {goal} at {span}."


def model(result: Any) -> str:
    """State the sampling model."""
    sample = samples(result)[0]
    if not hasattr(sample, "keys"):
        counts = "Each call to a person succeeds at that person's own response rate, independently."
    else:
        count = "Poisson" if sample.size is None else "Poisson, with the size as its exposure"
        count = count if sample.invited is None else "binomial among those invited"
        counts = (
            f"A stratum's number of observations, K, is {count}. Its successes, X, are binomial "
            "given K, with proportion p."
        )
    terms = [str(name) for name in sample.design.names]
    shifted = f", and are shifted by the effects of {_listed(terms)}" if terms else ""
    return f"{counts} The pairs of response rate and p come from a distribution, G{shifted}."


def _ratio(value: float) -> str:
    return f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
