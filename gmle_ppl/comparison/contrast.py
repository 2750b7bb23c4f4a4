"""One arm of a study against the other, over the same strata."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.comparison import BaseComparison, specification_lines
from gmle_ppl.comparison.domains import stacked
from gmle_ppl.comparison.ladder import OddsRatios
from gmle_ppl.comparison.measures import MEASURES, Evidence, contrast_ends, paired
from gmle_ppl.comparison.result import BaseResult, estimates_table
from gmle_ppl.comparison.tipping import MAP_RATIOS
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Summary
from gmle_ppl.interval import Estimate

ARMS = ("treated", "control")
_NUMBERS = re.compile(r"(\d+(?:[.,]\d+)*%?)")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseContrast(BaseResult):
    """The content of a `Contrast`, without its ways of being shown and saved."""

    treated: BaseComparison
    control: BaseComparison
    measure: str = "difference"

    @classmethod
    def of(cls, treated: BaseComparison, control: BaseComparison, measure: str, seed: int) -> Self:
        """Combine two comparisons that have the same rows, strata and domains."""
        level = treated.confidence_level
        draft = cls(
            treated=treated, control=control, measure=measure,
            table=treated.table, confidence_level=level, seed=seed,
        )  # fmt: skip
        rows = {
            row: (draft._at_level(row, False, level), draft._remark(row)) for row in treated.fits
        }
        domain_rows = None
        if treated.domain_rows is not None and control.domain_rows is not None:
            columns = {row: draft._at_level(row, True, level)._asdict() for row in rows}
            remarks = treated.domain_rows["remark"]
            domain_rows = stacked(treated._labels, columns).assign(
                remark=np.where(remarks == "", control.domain_rows["remark"], remarks),
                strata=treated.domain_rows["strata"].to_numpy(),
                treated_observations=treated.domain_rows["observations"].to_numpy(),
                control_observations=control.domain_rows["observations"].to_numpy(),
            )
        return replace(draft, table=estimates_table(rows), domain_rows=domain_rows)

    def _remark(self, row: str) -> str:
        """Give both arms' remarks: once, with both numbers, if they differ in nothing else."""
        remarks = [arm.table.loc[row, "remark"] for arm in self.arms.values()]
        first, second = (_NUMBERS.split(remark) for remark in remarks)
        if first[::2] != second[::2]:
            return "treated: {}; control: {}".format(*remarks)
        return "".join(a if a == b else f"{a} and {b}" for a, b in zip(first, second, strict=True))

    @property
    def arms(self) -> dict[str, BaseComparison]:
        """Both arms by name."""
        return {"treated": self.treated, "control": self.control}

    @property
    def methods(self) -> Mapping[str, str]:
        """Each row's name in the registry of estimators, or "" for a user's function."""
        return self.treated.methods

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
        draws = []
        for arm in self.arms.values():
            target = arm.sample.target
            found = arm.posterior and arm.posterior.answer(target, target.central_odds_ratio).draws
            if found is None:
                return None
            draws.append(found.ravel())
        return paired(MEASURES[measure], *draws)

    @property
    def assumptions(self) -> list[str]:
        return list(
            self._by_arm([arm.assumptions for arm in self.arms.values()], "in the {} arm, ")
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return self._by_arm([arm.notes for arm in self.arms.values()], "In the {} arm: ")

    @property
    def misfits(self) -> tuple[str, ...]:
        """Sentences on the checks that either arm's data failed."""
        return self._by_arm([arm.misfits for arm in self.arms.values()], "In the {} arm: ")

    @staticmethod
    def _by_arm(sentences: list[Any], prefix: str) -> tuple[str, ...]:
        """Give once what both arms say, and name the arm for the rest."""
        shared = set(sentences[0]) & set(sentences[1])
        named = (
            sentence if sentence in shared else prefix.format(name) + sentence
            for name, own in zip(ARMS, sentences, strict=True)
            for sentence in own
        )
        return tuple(dict.fromkeys(named))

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
    def converged(self) -> bool:
        return self.treated.converged and self.control.converged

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
        row = self._fitted_row(estimator)
        ratios, measure = MAP_RATIOS.tolist(), MEASURES[self.measure]
        evidence = [
            [Evidence(arm.fits[row], arm.sample.target, r, self.confidence_level) for r in ratios]
            for arm in self.arms.values()
        ]
        cells = [
            np.concatenate([measure(a.estimates, b.estimates), *contrast_ends(measure, a, b)])
            for a, b in product(*evidence)
        ]
        index = pd.MultiIndex.from_product([ratios, ratios], names=ARMS)
        return pd.DataFrame(cells, index, Summary._fields)

    @property
    def shown_ladder(self) -> pd.DataFrame | None:
        return None if self.treated.earlier_facts else super().shown_ladder

    @property
    def _sample(self) -> Sample:
        return self.treated.sample

    @property
    def _counts(self) -> dict[str, Any]:
        seen = {
            f"{name}_observations": int(arm.sample.trials.sum()) for name, arm in self.arms.items()
        }
        return {"strata": len(self.treated.sample), **seen}

    def _is_bare(self, row: str) -> bool:
        return any(arm._is_bare(row) for arm in self.arms.values())

    def _combined(
        self,
        row: str,
        by_domain: bool,
        treated: OddsRatios,
        control: OddsRatios,
        floor: float = 0.0,
        level: float | None = None,
    ) -> Summary:
        @cache
        def evidence(name: str, odds_ratio: float) -> Evidence:
            arm = self.arms[name]
            fit = arm._floored(row, floor)
            assert fit is not None
            return Evidence(fit, arm._target(by_domain), odds_ratio, level or self.confidence_level)

        measure = MEASURES[self.measure]
        central = (
            evidence(name, float(np.clip(1.0, *ratios))).estimates
            for name, ratios in zip(ARMS, (treated, control), strict=True)
        )
        # The measure is least when the treated arm's odds ratio is least and the other's greatest.
        ends = [
            contrast_ends(measure, evidence("treated", first), evidence("control", second))
            for first, second in dict.fromkeys(zip(treated, control[::-1], strict=True))
        ]
        return Summary(measure(*central), ends[0][0], ends[-1][1])

    def _summary(
        self, row: str, by_domain: bool, odds_ratio: OddsRatios, floor: float
    ) -> Summary | None:
        if any(arm._floored(row, floor) is None for arm in self.arms.values()):
            return None
        return self._combined(row, by_domain, odds_ratio, odds_ratio, floor)

    def _at_level(self, row: str, by_domain: bool, confidence_level: float) -> Summary:
        treated, control = (arm.sample.spec.odds_ratio for arm in self.arms.values())
        return self._combined(row, by_domain, treated, control, level=confidence_level)

    def _tilted(self, row: str, by_domain: bool, odds_ratio: float, arm: str) -> Summary:
        moved = {"treated": (odds_ratio,) * 2, "control": (1 / odds_ratio,) * 2}
        treated, control = (
            moved[name] if arm in (name, "both") else part.sample.spec.odds_ratio
            for name, part in self.arms.items()
        )
        return self._combined(row, by_domain, treated, control)

    def _view(self, number: int, **shared: Any) -> Self:
        arms: dict[str, Any] = {n: arm.domains[arm._labels[number]] for n, arm in self.arms.items()}
        return replace(self, **arms, **shared)
