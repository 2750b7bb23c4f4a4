"""Plain sentences on what a result shows and what it assumes."""

from gmle_ppl.comparison.checks import decimals
from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.samples.proportions import ProportionSample
from gmle_ppl.samples.strata import Strata

METHODS = {
    "naive": "The mean of X / K over the strata that are not empty.",
    "collapse": "All successes over all observations, as if there were one stratum.",
    "gmle": "Maximum likelihood for G, penalised toward a reference fitted to the same data.",
    "gmle_em": "Greenshtein and Ritov's recipe: EM from a uniform start, stopped early.",
    "posterior": "The posterior mean under a Dirichlet-process prior on G.",
}


def findings(result: Comparison | Contrast) -> list[str]:
    """Say what the estimates are, and why they differ."""
    table, places = result.table, decimals(result.table)
    level = f"{100 * result.confidence_level:g}%"

    def value(row: str, column: str = "estimate") -> str:
        return f"{table.loc[row, column]:z.{places}f}"

    def with_interval(row: str, kind: str) -> str:
        return f"{value(row)} ({level} {kind} interval {value(row, 'low')} to {value(row, 'high')})"

    sentences = [f"The default GMLE is {with_interval('gmle', 'profile')}."]
    if "posterior" in table.index:
        sentences[0] += f" The posterior mean is {with_interval('posterior', 'credible')}."
    if isinstance(result, Contrast):
        spans_zero = table.loc["gmle", "low"] <= 0 <= table.loc["gmle", "high"]
        sentences += [
            f"The profile interval {'includes' if spans_zero else 'excludes'} 0. The crude "
            f"difference is {value('collapse')}; it compares arms that may come from different "
            "strata, while the GMLE averages both arms over the same ones."
        ]
    elif isinstance(result.sample, Strata):
        skipped = (
            "skips the empty strata" if result.sample.empty_share else "has no stratum to skip"
        )
        sentences += [
            f"The naive estimate, {value('naive')}, {skipped}. The collapsed one, "
            f"{value('collapse')}, gives more weight to strata with more observations. If p is "
            "related to response, either habit is a bias, which their intervals do not allow for."
        ]
    else:
        sentences += [f"Those who answered give {value('naive')}, which ignores those who did not."]
    width = "The profile interval ranges over every mixing distribution, G, that fits the data"
    if "posterior" in table.index:
        width += ", so it is usually wider than the credible interval, which leans on its prior"
    if _sample(result).size is not None:
        width += ". It treats the strata as draws from G, so it is wide when they are few"
    return [*sentences, f"{width}."]


def assumptions(result: Comparison | Contrast) -> list[str]:
    """Say what must be true for the estimates to be trusted."""
    sample = _sample(result)
    if not isinstance(sample, Strata):
        within = "A person's answer does not depend on which call reaches them."
        model = "Each call to a person succeeds with the same chance, independently."
    else:
        within = "Within a stratum, those observed are like those who were not."
        if isinstance(result, Contrast):
            within = "Within a stratum, treatment is unrelated to what the outcome would have been."
        if sample.invited is not None:
            count = "binomial among those invited"
        else:
            count = "Poisson" if sample.size is None else "Poisson, with the size as its exposure"
        model = f"A stratum's number of observations, K, is {count}. Its X is binomial, given K."
    covariate = "the number invited" if sample.size is None else "population size"
    shared = f", which may change with {covariate}" if "size" in sample.cells else ""
    return [
        f"{within} No estimator here corrects a bias within strata.",
        f"{model} The pairs of response rate and p come from one unknown distribution, G{shared}.",
        "The default GMLE is penalised toward a reference distribution fitted to the same data. "
        "Where the data say little, as about those who rarely respond, it follows that reference"
        + (", and the posterior follows its prior." if "posterior" in result.table.index else "."),
    ]


def _sample(result: Comparison | Contrast) -> ProportionSample:
    return result.treated.sample if isinstance(result, Contrast) else result.sample
