"""One arm of a study against the other, over the same strata."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import quotient
from gmle_ppl.baselines.weighted import arms_correlation, usual_ends
from gmle_ppl.comparison.assumptions import MAP_RATIOS, OddsRatios
from gmle_ppl.comparison.differences import interval_source
from gmle_ppl.comparison.domains import stacked
from gmle_ppl.comparison.measures import (
    MEASURES,
    Measure,
    combined_ends,
    interpolated_ends,
    paired_draws,
    quantile_ends,
)
from gmle_ppl.comparison.result import Comparison, estimates_table, specification_lines
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.survey import Matrix
from gmle_ppl.fit import Answer, Fit, Summary
from gmle_ppl.interval import Estimate
from gmle_ppl.target import Target

ARMS = ("treated", "control")
_NUMBERS = re.compile(r"(\d+(?:[.,]\d+)*%?)")


class ContrastFit(Fit):
    """A `measure` of the treated arm's fit against the control arm's.

    `odds_ratios` has a range for each arm, by default its own. The contrast's odds ratio r gives
    the treated arm r and the control arm 1 / r, as far as those ranges allow. So the measure is
    least at 0 and greatest at infinity.
    """

    def __init__(
        self,
        arms: list[Fit],
        measure: Measure,
        odds_ratios: list[OddsRatios] | None = None,
        remark: str = "",
    ) -> None:
        self.arms, self.measure, self.remark = arms, measure, remark
        self.odds_ratios = odds_ratios or [arm.sample.spec.odds_ratio for arm in arms]
        fixed = all(low == high for low, high in self.odds_ratios)
        self.sample = arms[0].sample.specify(odds_ratio=1 if fixed else (0, np.inf))

    def correlation(self, target: Target) -> FloatArray | float:
        """Return the correlation of the arms' errors in each domain."""
        correlation = arms_correlation(self.arms, target)
        treated, control = (arm.sample.target.finite for arm in self.arms)
        if treated is None or control is None:
            return correlation
        # Each arm's unobserved people include the other's observed ones. Nobody shows both
        # outcomes, so take Neyman's worst case, in which a person's two are the same.
        seen = np.array([target.average(census.share) for census in (treated, control)])
        shared = np.sqrt(quotient(seen.prod(axis=0), (1 - seen).prod(axis=0).clip(0), 0.0))
        return np.maximum(correlation - shared, -1)

    def arm_answer(self, arm: int, target: Target, odds_ratio: float) -> Answer:
        """Return what one arm says of the target, given that arm's own observed people."""
        own, ratios = self.arms[arm].sample.target, self.odds_ratios[arm]
        asked = target.replace(
            observed_share=own.observed_share, finite=own.finite, odds_ratio=ratios
        )
        return self.arms[arm].answer(asked, float(np.clip(odds_ratio, *ratios)))

    def _answers(self, target: Target, odds_ratio: float) -> tuple[Answer, Answer]:
        treated = self.arm_answer(0, target, odds_ratio)
        return treated, self.arm_answer(1, target, _inverse(odds_ratio))

    def answer(self, target: Target, odds_ratio: float) -> Answer:
        # Each arm allows for a finite target by itself.
        return Answer(self, target.replace(finite=None), odds_ratio)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self.measure(*(arm.estimates for arm in self._answers(target, odds_ratio)))

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray | None:
        treated, control = self._answers(target, odds_ratio)
        return paired_draws(self.measure, treated, control, self.correlation(target))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        treated, control = self._answers(target, odds_ratio)
        ((low, high),) = self.ends_of_pairs([treated], [control], target, confidence_level)
        return low, high

    def ends_of_pairs(
        self, treated: list[Answer], control: list[Answer], target: Target, confidence_level: float
    ) -> list[FloatArray]:
        """Return the interval for each of the treated arm's answers with each of the control's."""
        correlation, pairs = self.correlation(target), product(treated, control)
        if treated[0].draws is not None and control[0].draws is not None:
            draws: Any = (paired_draws(self.measure, *pair, correlation) for pair in pairs)
            return [quantile_ends(each[0], confidence_level) for each in draws]
        ends = {each: interpolated_ends(each, confidence_level) for each in (*treated, *control)}
        found = {
            (a, b): combined_ends(self.measure, ends[a], ends[b], correlation) for a, b in pairs
        }
        if self.measure != MEASURES["difference"] or self.arms[0].pools_strata:
            return [found[pair] for pair in product(treated, control)]
        freedom = np.minimum(*(arm.degrees_of_freedom(target) for arm in self.arms))
        return [
            usual_ends(*pair, correlation, freedom, confidence_level, found[pair])
            for pair in product(treated, control)
        ]

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray | None:
        arms = self._answers(target, odds_ratio)
        if arms[0].covariance is None or arms[1].covariance is None:
            return None
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = self.measure.slopes(arms[0].estimates, arms[1].estimates)
            first = arms[0].covariance * np.outer(slopes[0], slopes[0])
            second = arms[1].covariance * np.outer(slopes[1], slopes[1])
            # Correlated arms change each domain's variance, and leave the domains' correlations.
            a, b = np.diag(first), np.diag(second)
            kept = 1 - 2 * self.correlation(target) * np.nan_to_num(np.sqrt(a * b) / (a + b))
            return (first + second) * np.sqrt(np.outer(kept, kept))

    def design_totals(self, target: Target, odds_ratio: float) -> Matrix | None:
        arms = self._answers(target, odds_ratio)
        surveys: Any = [arm.sample.survey for arm in self.arms]
        first, second = (arm.fit.design_totals(arm.target, arm.odds_ratio) for arm in arms)
        if first is None or second is None or not surveys[0].shares_design(surveys[1]):
            return None
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = self.measure.slopes(arms[0].estimates, arms[1].estimates)
            return first * slopes[0] + second * slopes[1]

    def assuming(self, **floors: Any) -> "ContrastFit | None":
        treated, control = (arm.assuming(**floors) for arm in self.arms)
        if treated is None or control is None:
            return None
        return ContrastFit([treated, control], self.measure, self.odds_ratios)

    @property
    def value_range(self) -> tuple[float, float]:
        return self.measure.bounds(self.arms[0].value_range)

    @property
    def converged(self) -> bool:
        return all(arm.converged for arm in self.arms)

    @property
    def finished(self) -> bool:
        return all(arm.finished for arm in self.arms)


@interval_source.register
def _(fit: ContrastFit) -> Fit:
    return ContrastFit(list(map(interval_source, fit.arms)), fit.measure, fit.odds_ratios)


def _inverse(ratio: float) -> float:
    return 1 / ratio if ratio else np.inf


def _remark(treated: str, control: str) -> str:
    """Give both arms' remarks: once, with both numbers, if they differ in nothing else."""
    first, second = _NUMBERS.split(treated), _NUMBERS.split(control)
    if first[::2] != second[::2]:
        return f"treated: {treated}; control: {control}"
    return "".join(a if a == b else f"{a} and {b}" for a, b in zip(first, second, strict=True))


def _by_arm(sentences: list[Any], prefix: str) -> tuple[str, ...]:
    """Give once what both arms say, and name the arm for the rest."""
    shared = set(sentences[0]) & set(sentences[1])
    named = (
        sentence if sentence in shared else prefix.format(name) + sentence
        for name, own in zip(ARMS, sentences, strict=True)
        for sentence in own
    )
    return tuple(dict.fromkeys(named))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contrast(Comparison):
    """A comparison in which each row sets one arm against the other. Made by `contrast`.

    Attributes
    ----------
    table
        The same rows and columns as a comparison's, for the measure.
    measure
        "difference", "ratio" or "odds_ratio".
    treated, control
        Each arm's own comparison.
    """

    treated: Comparison
    control: Comparison
    measure: str = "difference"
    # These follow from the arms.
    sample: Sample = field(init=False)
    fits: Mapping[str, ContrastFit] = field(init=False)
    methods: Mapping[str, str] = field(init=False)
    misfits: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        arms, measure = self.arms.values(), MEASURES[self.measure]
        remarks = map(_remark, *(arm.table["remark"] for arm in arms))
        fits = {
            row: ContrastFit([arm.fits[row] for arm in arms], measure, remark=remark)
            for row, remark in zip(self.treated.fits, remarks, strict=True)
        }
        vars(self).update(
            sample=next(iter(fits.values())).sample,
            fits=fits,
            methods=self.treated.methods,
            misfits=_by_arm([arm.misfits for arm in arms], "In the {} arm: "),
        )

    @classmethod
    def of(cls, treated: Comparison, control: Comparison, measure: str, seed: int) -> Self:
        """Combine two comparisons that have the same rows, strata and domains."""
        level = treated.confidence_level
        draft = cls(
            treated=treated, control=control, measure=measure,
            table=treated.table, confidence_level=level, seed=seed,
        )  # fmt: skip
        fits, domain_rows = draft.fits.items(), None
        rows = {row: (fit.summarise(draft.sample.target, level), fit.remark) for row, fit in fits}
        if treated.domain_rows is not None and control.domain_rows is not None:
            target = draft.sample.target.replace(domains=treated.domain_target.domains)
            columns = {row: fit.summarise(target, level)._asdict() for row, fit in fits}
            remarks = treated.domain_rows["remark"]
            domain_rows = stacked(list(treated.domains), columns).assign(
                remark=np.where(remarks == "", control.domain_rows["remark"], remarks),
                strata=treated.domain_rows["strata"].to_numpy(),
                treated_observations=treated.domain_rows["observations"].to_numpy(),
                control_observations=control.domain_rows["observations"].to_numpy(),
            )
        return replace(draft, table=estimates_table(rows), domain_rows=domain_rows)

    @property
    def arms(self) -> dict[str, Comparison]:
        """Both arms by name."""
        return {"treated": self.treated, "control": self.control}

    @property
    def null_value(self) -> float:
        """The measure's value when the arms are alike."""
        return MEASURES[self.measure].null_value

    @property
    def overlap(self) -> dict[str, float]:
        """The share of the population in strata observed in both arms, in one, or in neither."""
        treated, control = (arm.sample.trials > 0 for arm in self.arms.values())
        kinds = {
            "both": treated & control,
            "treated_only": treated & ~control,
            "control_only": control & ~treated,
            "neither": ~treated & ~control,
        }
        shares = self.treated.sample.target.shares
        return {kind: float(shares[mask].sum()) for kind, mask in kinds.items()}

    @property
    def difference_draws(self) -> FloatArray | None:
        """Posterior draws of the difference, or None if the posterior was left out."""
        return self._draws("difference")

    @property
    def measure_draws(self) -> FloatArray | None:
        """Posterior draws of the measure, or None if the posterior was left out."""
        return self._draws(self.measure)

    def _draws(self, measure: str) -> FloatArray | None:
        if self.posterior is None:
            return None
        fit = ContrastFit(self.posterior.arms, MEASURES[measure])
        draws = fit.target_draws(fit.sample.target, 1.0)
        return None if draws is None else draws.ravel()

    @property
    def assumptions(self) -> list[str]:
        return list(_by_arm([arm.assumptions for arm in self.arms.values()], "in the {} arm, "))

    @property
    def notes(self) -> tuple[str, ...]:
        return _by_arm([arm.notes for arm in self.arms.values()], "In the {} arm: ")

    @property
    def facts(self) -> dict[str, Any]:
        arms = {name: arm.facts for name, arm in self.arms.items()}
        return {
            "target": f"{MEASURES[self.measure].words}, in the {arms['treated']['target']}",
            "measure": self.measure,
            "strata": len(self.treated.sample),
            "overlap": self.overlap,
            "terms": list(dict.fromkeys(arms["treated"]["terms"] + arms["control"]["terms"])),
            "assumptions": self.assumptions,
            **arms,
        }

    @property
    def heading(self) -> list[str]:
        facts = self.facts
        shares = ", ".join(f"{kind.replace('_', ' ')} {x:.0%}" for kind, x in self.overlap.items())
        names = dict.fromkeys(arm.sample.name for arm in self.arms.values() if arm.sample.name)
        effects = [facts[arm]["design_effect"] for arm in ARMS]
        return [
            *([" against ".join(names)] if names else []),
            f"{facts['strata']:,} strata; {facts['treated']['observations']:,} treated and "
            f"{facts['control']['observations']:,} control observations",
            f"Arms observed: {shares}",
            f"Target: {facts['target']}",
            *specification_lines(facts),
            *(
                []
                if None in effects
                else ["Survey design effects: {:.2f}, {:.2f}".format(*effects)]
            ),
        ]

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {name: arm.diagnostics for name, arm in self.arms.items()}

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(self.treated.failed + self.control.failed))

    def tipping_point(
        self, value: float | None = None, estimator: str | None = None, *, arm: str = "both"
    ) -> Estimate:
        """Return the `odds_ratio` at which the estimate would be `value`, by default no effect.

        From `low` to `high` the interval would hold the value. 0 or infinity means that no odds
        ratio moves the estimate, or that end, so far.

        Parameters
        ----------
        estimator
            A row of the table. The default is `leading`.
        arm
            "both" gives the treated arm the ratio r and the control arm 1 / r. In an observational
            study that says that, within a stratum and under either treatment, the untreated have
            r times the odds of the treated. "treated" or "control" moves one arm alone.
        """
        return self._tipping_point(self.null_value if value is None else value, estimator, arm)

    def domain_tipping_points(
        self, value: float | None = None, estimator: str | None = None, *, arm: str = "both"
    ) -> pd.DataFrame:
        """Return every domain's `tipping_point`, as "estimate", "low" and "high"."""
        return self._tipping_table(self.null_value if value is None else value, estimator, arm)

    def _tipping(self, value: float, estimator: str | None, by_domain: bool, arm: str) -> Summary:
        if arm not in ("both", *ARMS):
            raise ValueError(f"arm must be 'both', 'treated' or 'control'; got {arm!r}")
        points = super()._tipping(value, estimator, by_domain, arm)
        if arm != "control":
            return points
        # The curve rises with the inverse of the control arm's ratio.
        with np.errstate(divide="ignore"):
            return Summary(1 / points.estimate, 1 / points.high, 1 / points.low)

    def tipping_map(self, estimator: str | None = None) -> pd.DataFrame:
        """Return the "estimate", "low" and "high" at each pair of the arms' odds ratios."""
        self.sample.specify(odds_ratio=2)  # This refuses an outcome that has no odds.
        row, ratios, target = self._fitted_row(estimator), MAP_RATIOS.tolist(), self.sample.target
        fit = ContrastFit(self.fits[row].arms, MEASURES[self.measure], [(0, np.inf)] * 2)
        treated, control = ([fit.arm_answer(arm, target, r) for r in ratios] for arm in (0, 1))
        estimates = [fit.measure(a.estimates, b.estimates) for a, b in product(treated, control)]
        ends = np.array(fit.ends_of_pairs(treated, control, target, self.confidence_level))
        index = pd.MultiIndex.from_product([ratios, ratios], names=ARMS)
        return pd.DataFrame(np.hstack([estimates, ends[..., 0]]), index, Summary._fields)

    def _assuming(self, fit: Any, by_domain: bool, odds_ratio: OddsRatios, arm: str) -> Summary:
        low, high = odds_ratio
        ratios = [
            moved if arm in (name, "both") else own
            for name, moved, own in zip(
                ARMS, [odds_ratio, (_inverse(high), _inverse(low))], fit.odds_ratios, strict=True
            )
        ]
        fit = ContrastFit(fit.arms, fit.measure, ratios)
        return super()._assuming(fit, by_domain, fit.sample.spec.odds_ratio, arm)

    @property
    def _counts(self) -> dict[str, Any]:
        seen = {
            f"{name}_observations": int(arm.sample.trials.sum()) for name, arm in self.arms.items()
        }
        return {"strata": len(self.treated.sample), **seen}

    def _is_bare(self, row: str) -> bool:
        return any(arm._is_bare(row) for arm in self.arms.values())

    def _view(self, number: int, **shared: Any) -> Self:
        arms: dict[str, Any] = {n: arm.domains[shared["label"]] for n, arm in self.arms.items()}
        return replace(self, **arms, **shared)
