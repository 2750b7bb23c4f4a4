"""What a report shows of a result, worked out here so that rendering only lays it out."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.assumptions import has_odds
from gmle_ppl.comparison.checks import run_checks
from gmle_ppl.comparison.differences import MOST_COMPARED
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.fit import Check, Fit
from gmle_ppl.interval import Estimate

# The curve runs from 1 / reach to reach, which is a little beyond the furthest crossing.
_LEAST_REACH, _MOST_REACH, _POINTS = 4, 1000, 25
# An interval that fills this much of the possible range, such as 0.002 to 0.993, says nothing.
_NEARLY_THE_RANGE = 0.95


class Quantity(NamedTuple):
    """What a result estimates: its `noun` and `bounds`, and how a page writes it.

    A page multiplies a number by 10 to the `power`, and puts `sign` after it. `unit` is the same
    in words.
    """

    noun: str
    bounds: tuple[float, float]
    power: int = 0
    sign: str = ""
    unit: str = ""


SHARE = Quantity("share", (0, 1), 2, "%", "percent")
_DIFFERENCE = Quantity("share", (-1, 1), 2, "", "percentage points")


def quantity_of(result: Any) -> Quantity:
    """Return what a comparison or a contrast estimates."""
    if result.arms and result.measure != "difference":
        own = quantity_of(result.treated).noun
        return Quantity("odds" if result.measure == "odds_ratio" else own, result.value_range)
    if not result.arms and result.value_range == _DIFFERENCE.bounds:
        return _DIFFERENCE._replace(noun="difference in share")
    known = {quantity.bounds: quantity for quantity in (SHARE, _DIFFERENCE)}
    return known.get(result.value_range, Quantity("mean", result.value_range))


def comparisons(result: Any) -> dict[str, Comparison]:
    """Return a contrast's arms by name, or a comparison alone under an empty name."""
    return dict(result.arms) or {"": result}


def usable_fits(result: Comparison) -> dict[str, Fit]:
    """Return the fits of the rows that did not fail, the leading one first."""
    return {
        row: result.fits[row] for row in (result.leading, *result.fits) if row not in result.failed
    }


def two_mixings(fits: Mapping[str, Fit]) -> dict[str, Any]:
    """Return the first G among some fits, and a second from the other school if there is one."""
    first = next((row for row, fit in fits.items() if fit.mixing is not None), None)
    if first is None:
        return {}
    sampled = fits[first].trace is not None
    rows = sorted(fits, key=lambda row: (row != first, (fits[row].trace is not None) == sampled))
    return dict(islice(((r, fits[r].mixing) for r in rows if fits[r].mixing is not None), 2))


def own_draws(fit: Fit) -> Any:
    """Return the draws of a fit's own target, chains by draws, or None if it has none."""
    target = fit.sample.target
    draws = fit.target_draws(target, target.central_odds_ratio)
    return None if draws is None else draws[..., 0]


class Tipping(NamedTuple):
    """A row's `curve` against the odds ratio, and the `point` where it reaches any `value`."""

    value: float | None
    point: Estimate | None
    curve: pd.DataFrame

    @classmethod
    def of(cls, result: Any, value: float | None, estimator: str | None = None) -> "Tipping":
        """Follow a row, by default the leading one. A contrast's default value is no effect."""
        value = result.null_value if value is None else value
        point = None if value is None else result.tipping_point(value, estimator)
        crossings = [] if point is None else [point.low, point.estimate, point.high]
        needed = [1.3 * max(ratio, 1 / ratio) for ratio in crossings if 0 < ratio < np.inf]
        reach = min(max([_LEAST_REACH, *needed]), _MOST_REACH)
        ratios = np.geomspace(1 / reach, reach, _POINTS)
        return cls(value, point, result.odds_ratio_curve(estimator, ratios))


@dataclass(frozen=True)
class Diagnosis:
    """The evidence on one comparison's model.

    By row, `mixings` holds up to two G, `unit_means` the same rows' estimates for each unit, and
    `unsettled_draws` the draws of any chains that did not converge.
    """

    result: Comparison
    checks: list[Check]
    effects: pd.DataFrame | None
    mixings: dict[str, Any]
    unit_means: dict[str, FloatArray]
    unsettled_draws: dict[str, FloatArray]

    @classmethod
    def of(cls, result: Comparison) -> "Diagnosis":
        """Gather what needs no new fit."""
        fits = usable_fits(result)
        mixings = two_mixings(fits)
        means = {row: fits[row].posterior_means() for row in mixings}
        draws = {
            r: own_draws(f) for r, f in fits.items() if f.trace is not None and not f.converged
        }
        return cls(result, run_checks(result, refit=False), result.effects, mixings, means, draws)


def _standings(result: Comparison) -> pd.DataFrame | None:
    if not (result.domain_name and 1 < len(result.domains) <= MOST_COMPARED):
        return None
    table = result.domains.differences()
    if table["low"].isna().all():
        return None
    return table.join(
        result.domains.ranks().set_axis(["rank", "best", "worst"], axis=1).astype(float)
    )


@dataclass(frozen=True)
class Findings:
    """A result, and what follows from it without a new fit. None marks what does not apply.

    Attributes
    ----------
    ladder
        The leading row's rungs that say something.
    tipping, tipping_map, domain_tipping
        The leading row against one odds ratio, against one for each arm, and in each domain.
    standings
        Each domain against the whole, and its rank with the ends "best" and "worst".
    diagnoses
        One for each of `comparisons`. A domain has those of the joint fit.
    """

    result: Any
    ladder: pd.DataFrame | None
    tipping: Tipping | None
    tipping_map: pd.DataFrame | None
    domain_tipping: pd.DataFrame | None
    standings: pd.DataFrame | None
    diagnoses: dict[str, Diagnosis]

    @classmethod
    def of(cls, result: Any, value: float | None = None) -> "Findings":
        """Work out a report, with the tipping point for any `value`."""
        ladder, parts = result.shown_ladder, comparisons(result).values()
        # A value that cannot be honoured is refused, not ignored.
        varies = ladder is not None and all(has_odds(part.sample) for part in parts)
        if ladder is not None:
            own = [part.ladder(result.leading, floors=False) for part in parts]
            widths = pd.concat([each["high"] - each["low"] for each in own], axis=1).min(axis=1)
            empty = widths.index[widths > _NEARLY_THE_RANGE * np.ptp(next(iter(parts)).value_range)]
            ladder = ladder.drop(empty, errors="ignore")
        by_domain = value is not None and result.domains and result.domain_name
        return cls(
            result,
            ladder if ladder is not None and len(ladder) else None,
            Tipping.of(result, value) if varies or value is not None else None,
            result.tipping_map() if varies and result.arms else None,
            result.domain_tipping_points(value) if by_domain else None,
            _standings(result),
            {arm: Diagnosis.of(part) for arm, part in comparisons(result.whole or result).items()},
        )
