"""Several estimators' fits to one sample."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gmle_ppl.comparison.domains import DomainFit, find_domains
from gmle_ppl.comparison.ladder import OddsRatios, assumptions_in_force
from gmle_ppl.comparison.reported import ReportedFit
from gmle_ppl.comparison.result import COLUMNS, BaseResult
from gmle_ppl.data.sample import ProportionSample
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import Fit, Summary
from gmle_ppl.interval import Estimate
from gmle_ppl.model import model_of
from gmle_ppl.solvers.layout import NoMixtureFitsError
from gmle_ppl.target import Target

_TARGETS = {
    "population": "population proportion, sum(N p) / sum(N)",
    "finite": "actual proportion among the N people",
    "strata": "mean of p over strata",
    "mixture": "mean of p under G, over strata yet to be drawn",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseComparison(BaseResult):
    """The content of a `Comparison`, without its ways of being shown and saved.

    Attributes
    ----------
    methods
        Each row's name in the registry of estimators, or "" for a user's function.
    separate_domains
        In a file of format 1 each domain had fits of its own, or None if it had no observations.
    earlier_facts
        For such a file, the `facts` that were otherwise when it was fitted.
    """

    sample: ProportionSample
    fits: Mapping[str, Fit]
    methods: Mapping[str, str]
    misfits: tuple[str, ...] = ()
    separate_domains: Mapping[Hashable, Self | None] | None = None
    earlier_facts: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.separate_domains and self.domain_rows is None:
            tables = {
                label: part.table.assign(**part._counts)
                for label, part in self.separate_domains.items()
                if part is not None
            }
            object.__setattr__(self, "domain_rows", pd.concat(tables, names=["domain"]))
        elif self.domain_rows is not None and self.sample.spec.by:
            for row, fit in self.fits.items():
                if isinstance(fit, ReportedFit) and self._domain_target.domains is not None:
                    answers = self.domain_rows.xs(row, level="estimator")[COLUMNS[:3]]
                    fit.keep_domains(self._domain_target.domains, answers.to_numpy(float).T)

    def row_of(self, method: str) -> str | None:
        """Return the first row made by the estimator of this name, whatever its label."""
        return next((row for row, name in self.methods.items() if name == method), None)

    def _fit_by(self, method: str) -> Any:
        return self.fits.get(self.row_of(method) or method)

    @property
    def gmle(self) -> Any:
        """The default GMLE's fit, or None if it is not a row."""
        return self._fit_by("gmle")

    @property
    def gmle_em(self) -> Any:
        """The fit by the paper's recipe, or None if it is not a row."""
        return self._fit_by("gmle_em")

    @property
    def posterior(self) -> Any:
        """The Dirichlet-process posterior, or None if it is not a row."""
        return self._fit_by("posterior")

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        """Each term's shifts in response and in p, on their links, or None without terms."""
        tables = (self.fits[row].effects() for row in (self.leading, *self.fits))
        return next((table for table in tables if table is not None), None)

    @cached_property
    def domains(self) -> Mapping[Hashable, Self | None]:
        """With `by`, each domain's own comparison, from the one joint fit."""
        return self.separate_domains or super().domains

    @cached_property
    def _labels(self) -> list[Hashable]:
        return list(self.separate_domains or super()._labels)

    def _domain_dicts(self) -> list[dict[str, Any]]:
        parts = (self.separate_domains or {}).items()
        separate = [{"domain": str(k), **(part.to_dict() if part else {})} for k, part in parts]
        return separate or super()._domain_dicts()

    @property
    def assumptions(self) -> list[str]:
        return assumptions_in_force(self.sample.spec)

    @property
    def facts(self) -> dict[str, Any]:
        sample, joint = self.sample, (self.whole or self).sample
        is_strata = isinstance(sample, Strata)
        return {
            "name": sample.name,
            "outcome": getattr(sample, "outcome", ""),
            "model": sample.model,
            "target": _TARGETS[sample.target_name]
            if isinstance(sample, Strata)
            else "mean of p over all people",
            **self._counts,
            "empty_share": sample.empty_share,
            "empty_population_share": sample.empty_population_share,
            "terms": model_of(joint).terms.labels,
            "assumptions": self.assumptions,
            "design_effect": getattr(joint, "design_effect", None) if is_strata else None,
            **self.earlier_facts,
        }

    @property
    def heading(self) -> list[str]:
        facts = self.facts
        unit, empty = (
            ("strata", "empty") if isinstance(self.sample, Strata) else ("people", "silent")
        )
        size = f"{facts['strata']:,} {unit}, {facts['empty_share']:.1%} {empty}"
        if np.ptp(self.sample.target.weights) > 0:
            size += f" (holding {facts['empty_population_share']:.1%} of the population)"
        lines = [
            facts["name"],
            f"{size}; {facts['observations']:,} observations; {facts['model']}",
            f"Target: {facts['target']}",
            *specification_lines(facts),
        ]
        if facts["design_effect"] is not None:
            scope = "" if self.whole is None else ", over all domains"
            lines.append(f"Survey design effect{scope}: {facts['design_effect']:.2f}")
        return [line for line in lines if line]

    @property
    def notes(self) -> tuple[str, ...]:
        notes, sample = list(self.sample.notes), self.sample
        if self.earlier_facts:
            notes.append(
                "Fitted by an earlier version, without covariates and with each domain alone. Any "
                "new interval uses the installed version."
            )
        if unseen := [str(k) for k, part in (self.separate_domains or {}).items() if part is None]:
            notes.append(f"Domains with no observations, so no estimate: {', '.join(unseen)}.")
        if sample.spec.by and 1 < len(self._labels) < len(sample):
            names = [name for name in sample.spec.by if name not in model_of(sample).terms.labels]
            # A key that only renames the levels of a term has its effects already.
            codes: Any = self._domain_target.domains
            terms = (term.codes for term in model_of(sample).terms.outcome if term.kind == "pooled")
            if names and not any(np.array_equal(codes, each) for each in terms):
                notes.append(
                    f"Not among the terms: {', '.join(map(str, names))}. So the model-based rows "
                    "pull each domain toward the others, and their intervals may be too short."
                )
        return tuple(notes)

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {
            row: {**fit.diagnostics, "converged": bool(fit.converged)}
            for row, fit in self.fits.items()
            if fit.diagnostics or not fit.converged
        }

    @property
    def converged(self) -> bool:
        parts = (self.separate_domains or {}).values()
        return all(fit.finished for fit in self.fits.values()) and all(
            part.converged for part in parts if part is not None
        )

    @property
    def failed(self) -> list[str]:
        missing = (self.whole or self).table["estimate"].isna()
        return [row for row, fit in self.fits.items() if missing[row] and not fit.finished]

    @property
    def shown_ladder(self) -> pd.DataFrame | None:
        # Today's intervals would contradict a table that an earlier version made.
        return None if self.earlier_facts else super().shown_ladder

    @property
    def _sample(self) -> ProportionSample:
        return self.sample

    @property
    def _counts(self) -> dict[str, Any]:
        observations = int(self.sample.trials.sum())
        return {
            "strata": len(self.sample),
            "observations": observations,
            "raw_proportion": int(self.sample.successes.sum()) / (observations or np.nan),
        }

    def _is_bare(self, row: str) -> bool:
        return isinstance(self.fits[row], ReportedFit)

    def _target(self, by_domain: bool) -> Target:
        return self._domain_target if by_domain else self.sample.target

    @cached_property
    def _domain_target(self) -> Target:
        found = find_domains(self.sample)
        return self.sample.target.replace(domains=None if found is None else found[0])

    def _floored(self, row: str, floor: float) -> Fit | None:
        """Return a row's fit under a floor on the relative rate, if it and the data allow one."""

        def refit() -> Fit | None:
            assuming = getattr(self.fits[row], "assuming", None)
            try:
                return assuming and assuming(min_relative_rate=floor)
            except NoMixtureFitsError:
                return None

        return self._remembered(("floor", row, floor), refit) if floor else self.fits[row]

    def _summary(
        self, row: str, by_domain: bool, odds_ratio: OddsRatios, floor: float
    ) -> Summary | None:
        fit, target = self._floored(row, floor), self._target(by_domain)
        if fit is None:
            return None
        return fit.summarise(target.replace(odds_ratio=odds_ratio), self.confidence_level)

    def _at_level(self, row: str, by_domain: bool, confidence_level: float) -> Summary:
        return self.fits[row].summarise(self._target(by_domain), confidence_level)

    def _tilted(self, row: str, by_domain: bool, odds_ratio: float, arm: str) -> Summary:
        answer = self.fits[row].answer(self._target(by_domain), odds_ratio)
        return Summary(answer.estimates, *answer.ends(self.confidence_level))

    def _view(self, number: int, **shared: Any) -> Self:
        assert isinstance(self.sample, Strata)
        rows = np.flatnonzero(self._domain_target.domains == number)
        name = f"{self.domain_name} = {shared['label']}"
        name = f"{self.sample.name}, {name}" if self.sample.name else name
        part = self.sample.part(rows, name)

        def narrowed(row: str, fit: Fit) -> Fit:
            if not isinstance(fit, ReportedFit):
                return DomainFit(fit, rows, part)
            estimate, low, high, remark = shared["table"].loc[row]
            answer = Estimate(low, high, self.confidence_level, estimate)
            return ReportedFit(part, answer, remark=remark, converged=fit.converged)

        fits = {row: narrowed(row, fit) for row, fit in self.fits.items()}
        return replace(self, sample=part, fits=fits, **shared)


def specification_lines(facts: Mapping[str, Any]) -> list[str]:
    """Return a heading's lines on the terms and the assumptions, where there are any."""
    terms = [f"Terms: {', '.join(map(str, facts['terms']))}"] if facts["terms"] else []
    return [*terms, *(f"Assuming: {sentence}" for sentence in facts["assumptions"])]
