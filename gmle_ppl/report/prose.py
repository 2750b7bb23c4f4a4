"""Plain sentences on what a result shows and what it assumes, for a reader new to the method."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmle_ppl.comparison.checks import decimals
from gmle_ppl.comparison.findings import Tipping, comparisons, quantity_of
from gmle_ppl.report.tables import INTERVAL, fixed, percent

_WHOM = {
    "population": "In the whole population",
    "finite": "In the whole population",
    "strata": "In the average group",
    "mixture": "In a population of groups like those sampled",
    "": "Among everybody who was called",
}
# "late = 1" says no more than "late" does.
_PLAIN_YES = re.compile(r" = (1|1\.0|true|yes)$", re.IGNORECASE)


def _samples(result: Any) -> list[Any]:
    return [part.sample for part in comparisons(result).values()]


def outcome_name(result: Any) -> str:
    """Name what counts as a success, if the data do."""
    return _PLAIN_YES.sub("", _samples(result)[0].outcome)


def title(result: Any, outcome: str) -> str:
    """Name a report by what it estimates, and in which domains."""
    words = f"Estimated {quantity_of(result).noun}" + (f" of “{outcome}”" if outcome else "")
    if result.arms:
        words += " with and without treatment"
    if result.whole is not None:
        return f"{words}, where {result.domain_name} is {result.label}"
    return f"{words}, by {result.domain_name}" if result.domain_name else words


def answer(result: Any, outcome: str = "") -> str:
    """Say what was measured, in whom, the estimate, its interval and what it assumes."""
    sample, row = _samples(result)[0], result.table.loc[result.leading, INTERVAL]
    if np.isnan(row["estimate"]):
        return "No method gave an estimate."
    whom = _WHOM[sample.target_name if sample.units == "strata" else ""]
    if result.whole is not None:
        whom = f"{whom.replace('whole ', '')} where {result.domain_name} is {result.label}"
    places, quantity = decimals(result.table), quantity_of(result)
    if not result.arms:
        estimate, low, high = (fixed(x, places, quantity) for x in row)
        estimate += f" {quantity.unit}" * bool(quantity.unit and not quantity.sign)
    elif result.measure == "difference":
        estimate, low, high = (
            f"{fixed(abs(x), places, quantity)} {'lower' if x < 0 else 'higher'}" for x in row
        )
        estimate = estimate.replace(" ", f" {quantity.unit} " if quantity.unit else " ")
        estimate += " with treatment than without"
    else:
        estimate, low, high = (fixed(x, max(places - 1, 0)) for x in row)
        estimate += " times as high with treatment as without"
    verb, named = (
        "are" if quantity.noun == "odds" else "is",
        f"“{outcome}”" if outcome else "successes",
    )
    claim = f"the {quantity.noun} of {named} {verb} an estimated {estimate}"
    interval = f"{percent(result.confidence_level)} interval {low} to {high}"
    if row.isna().any():
        interval = "with no interval"
    if not result.methods[result.leading]:
        return f"{whom}, {claim} ({interval}), on the assumptions of the analyst's own method."
    return f"{whom}, {claim} ({interval}), assuming {_premise(result)}."


def shares(result: Any) -> str:
    """Say which category is the largest, in whom, and what that assumes."""
    table, first = result.table.xs(result.leading, level="estimator"), result.first
    if table["estimate"].isna().any():
        return "No method gave an estimate."
    label, quantity = table["estimate"].idxmax(), quantity_of(first)
    estimate = fixed(table["estimate"].max(), decimals(table), quantity)
    premise = _premise(first) if first.methods[result.leading] else "the analyst's own method"
    whom = _WHOM[first.sample.target_name]
    return (
        f"{whom}, the largest estimated share is that of “{label}”, {estimate}, assuming {premise}."
    )


def _premise(result: Any) -> str:
    """What the leading row takes for granted of those whom it did not see."""
    sample, *others = _samples(result)
    spec = sample.spec
    if any(other.spec.odds_ratio != spec.odds_ratio for other in others):
        return "; ".join(result.assumptions)
    if sample.units != "strata":
        clauses = ["that an answer does not depend on which call obtained it"]
    elif spec.odds_ratio == (0, np.inf):
        clauses = ["nothing about the outcomes that were not observed"]
    elif spec.odds_ratio != (1, 1):
        times = " to ".join(f"{ratio:.3g}" for ratio in dict.fromkeys(spec.odds_ratio))
        who = "those not observed in an arm" if result.arms else "those not observed"
        clauses = [f"that in each group {who} have {times} times the odds of those observed"]
    elif result.arms:
        clauses = ["that in each group the treated and the untreated are otherwise alike"]
    else:
        clauses = ["that in each group those not observed are like those who were"]
    if sample.units == "strata" and sample.survey is not None and spec.odds_ratio != (0, np.inf):
        clauses[0] += ", once the survey's design is allowed for"
    if spec.min_rate:
        clauses.append(f"that no response rate is under {spec.min_rate:g}")
    if spec.min_relative_rate:
        share = percent(spec.min_relative_rate)
        clauses.append(f"that no response rate is under {share} of what would be expected")
    return _listed(clauses)


def facts(result: Any) -> dict[str, str]:
    """Name the strata and the data."""
    parts = _samples(result)
    sample, counts = parts[0], [f"{each.trials.sum():,}" for each in parts]
    if sample.units != "strata":
        people = f"{len(sample):,} on record, of whom {counts[0]} answered"
        return {"People": people, "Data": sample.name}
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
    found = {"Groups (strata)": groups, "Observations": observed}
    if sample.name == parts[-1].name:
        return {**found, "Data": sample.name}
    return {**found, "Treated": sample.name, "Untreated": parts[-1].name}


def agreement(result: Any) -> str:
    """Say which row the answer comes from, and how far the others are from it."""
    estimates, places = result.table["estimate"].dropna(), decimals(result.table)
    if result.leading not in estimates:
        return ""
    sentence = f"The answer is the row “{result.leading}”."
    if others := estimates.drop(result.leading).tolist():
        span = " to ".join(
            dict.fromkeys(
                fixed(end, places, quantity_of(result)) for end in (min(others), max(others))
            )
        )
        sentence += f" The other {'methods give' if len(others) > 1 else 'method gives'} {span}."
    return sentence


def scope(result: Any) -> str:
    """Say what the intervals are for."""
    if not _samples(result)[0].target.at_hand:
        return "Every row describes the wider population from which these units were drawn."
    sentence = "Every row is for the groups in these data."
    if any(sample.empty_share for sample in _samples(result)):
        sentence += (
            " An interval may be narrow only because its method assumes more of empty groups."
        )
    return sentence


def tipping(result: Any, tipping: Tipping) -> str:
    """Say how unlike the observed the others must be for the estimate to reach a value."""
    (value, point, _), quantity = tipping, quantity_of(result)
    if value is None or point is None or np.isnan(point.estimate):
        return ""
    goal = f"{value * 10**quantity.power:g}{quantity.sign}"
    goal += " (no effect)" if value == result.null_value else ""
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
    sample = _samples(result)[0]
    if sample.units != "strata":
        counts = "Each call to a person succeeds at that person's own response rate, independently."
    else:
        count = "Poisson" if sample.size is None else "Poisson, with the size as its exposure"
        count = count if sample.invited is None else "binomial among those invited"
        law = "Its successes, X, are binomial given K, with proportion p"
        law = law if sample.binary else "The mean of its outcomes, X / K, has the expectation p"
        counts = f"A stratum's number of observations, K, is {count}. {law}."
    terms = [str(name) for name in result.facts["terms"]]
    shifted = f", and are shifted by the effects of {_listed(terms)}" if terms else ""
    return f"{counts} The pairs of response rate and p come from a distribution, G{shifted}."


def _ratio(value: float) -> str:
    return f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
