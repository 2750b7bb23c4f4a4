"""What every fit that consists of posterior draws has in common."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl._version import __version__
from gmle_ppl.bayes.convergence import (
    MAX_LAST_STICK_WEIGHT,
    MIN_BULK_ESS,
    agree,
    diagnose,
    shortfalls,
)
from gmle_ppl.bayes.targets import Targets
from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Check, Fit, Groups
from gmle_ppl.grouping import group_index
from gmle_ppl.interval import Interval
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.target import Target

if TYPE_CHECKING:
    from gmle_ppl.bayes.loo import LeaveOneOut

DRAW = ("chain", "draw")
STORED: Any = np.float32
"""Long arrays of draws are kept in single precision, and results are computed from them as kept."""
_TIE_BREAK = 1e-9


def by_draw(values: Mapping[str, NDArray[Any]]) -> xr.Dataset:
    """Return a group of quantities that are chains by draws."""
    return xr.Dataset({name: (DRAW, each) for name, each in values.items()})


def build_trace(groups: Mapping[str, xr.Dataset], attrs: Mapping[str, Any]) -> xr.DataTree:
    """Return some groups as an ArviZ DataTree, with the run's attributes."""
    attrs = {"inference_library": "gmle_ppl", "inference_library_version": __version__, **attrs}
    coords = {name: np.arange(groups["posterior"].sizes[name]) for name in DRAW}
    groups = {**groups, "posterior": groups["posterior"].assign_attrs(attrs)}
    children = {name: group.assign_coords(coords) for name, group in groups.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **children})


def judged_target(sample: Sample) -> Target:
    """Return the sample's target, in the domains on the worst of which convergence is judged."""
    if not sample.spec.by:
        return sample.target
    codes = [number_levels(sample.keys[name])[0] for name in sample.spec.by]
    return sample.target.replace(domains=group_index(codes))


class DrawnFit(Fit):
    """A fit held as an ArviZ `trace`, whose "posterior" group has the target as "mean_p"."""

    def __init__(self, sample: Sample, trace: xr.DataTree) -> None:
        self.sample, self.trace = sample, trace

    @property
    @abstractmethod
    def targets(self) -> Targets:
        """The source of every target's draws."""

    @abstractmethod
    def _distinct_log_likelihood(self, outcome_only: bool) -> tuple[FloatArray, IntArray]:
        """Return the log-likelihood by chain, draw and distinct unit, and each unit's place."""

    def _is_own(self, target: Target, odds_ratio: float) -> bool:
        own = self.sample.target
        plain = target.eta is None and target.domains is None and odds_ratio == 1
        return plain and target.at_hand == own.at_hand and np.array_equal(target.shares, own.shares)

    def _is_each_unit(self, target: Target) -> bool:
        domains = target.domains
        return target.at_hand and domains is not None and domains.max() + 1 == domains.size

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray:
        if self._is_own(target, odds_ratio):
            return self._mean_p[..., None]
        return self.targets.draws(target, odds_ratio)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        linear = target.at_hand and target.eta is None and odds_ratio == 1
        if linear and not self._is_own(target, 1):
            # One set of means for every target makes domains add up, whatever their noise.
            return target.average(self.targets.unit_means())
        if self._is_each_unit(target):
            return target.total(self.targets.each_unit(target, odds_ratio, [])[0])
        return self.target_draws(target, odds_ratio).mean(axis=(0, 1))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        tails = [(1 - confidence_level) / 2, (1 + confidence_level) / 2]
        if self._is_each_unit(target):
            low, high = map(target.total, self.targets.each_unit(target, odds_ratio, tails)[1:])
        else:
            low, high = np.quantile(self.target_draws(target, odds_ratio), tails, axis=(0, 1))
        return low, high

    @property
    def draws(self) -> FloatArray:
        """Mean p, chains by draws."""
        target = self.sample.target
        return self.target_draws(target, target.central_odds_ratio)[..., 0]

    @property
    def _mean_p(self) -> FloatArray:
        return self.trace["posterior"].dataset["mean_p"].values

    def credible_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return the equal-tailed interval for mean p."""
        found = self.interval(confidence_level)
        return Interval(found.low, found.high, confidence_level)

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """R-hat, ESS and MCSE of mean p, and facts about the run. Only NUTS can diverge.

        With domains it also has the worst domain's, as "domain_r_hat" and so on.
        """
        stats, draws = self.trace["sample_stats"].dataset, self._mean_p
        return {
            **diagnose(draws),
            **{name: float(v) for name, v in stats.attrs.items() if name.startswith("domain_")},
            "divergences": int(stats["diverging"].values.sum()) if "diverging" in stats else 0,
            "sampler": str(self.trace["posterior"].attrs["sampler"]),
            "chains": draws.shape[0],
            "draws": draws.shape[1],
        }

    @property
    def _agrees(self) -> bool:
        return agree(self._mean_p, self.sample.statistics["p"].family)

    @property
    def problems(self) -> tuple[str, ...]:
        """A short phrase for each diagnostic that failed."""
        found = self.diagnostics
        wanted = self.trace["posterior"].attrs.get("target_ess", MIN_BULK_ESS)
        judged = {name: v for name, v in found.items() if name != "r_hat" or not self._agrees}
        failed = [phrase for phrase, need in shortfalls(judged, wanted).items() if not need < 1]
        if found["divergences"]:
            failed.append(f"divergences: {found['divergences']}")
        if found.get("last_stick_weight", 0) >= MAX_LAST_STICK_WEIGHT:
            failed.append(f"the last stick holds {found['last_stick_weight']:.1%}")
        return tuple(failed)

    @property
    def converged(self) -> bool:
        """Whether every diagnostic passed."""
        return not self.problems

    @property
    def remark(self) -> str:  # type: ignore[override]
        """A few words for the table."""
        if self.problems:
            return f"not converged: {', '.join(self.problems)}"
        if self._agrees:
            return f"all draws lie within {np.ptp(self._mean_p):.1g} of each other"
        return "R-hat {r_hat:.3f}, {ess_bulk:,.0f} effective draws".format(**self.diagnostics)

    def checks(self, seed: int) -> list[Check]:
        found = self.diagnostics
        sentence = (
            "{chains} chains of {draws:,} draws. R-hat {r_hat:.3f}; {ess_bulk:,.0f} effective "
            "draws, {ess_tail:,.0f} in the tails; Monte Carlo error {mcse:.5f}; "
            "{divergences} divergences"
        )
        if "last_stick_weight" in found:
            sentence += "; the last of {components} sticks holds {last_stick_weight:.2%}"
        if "domain_r_hat" in found:
            sentence += (
                ". At worst a domain has R-hat {domain_r_hat:.3f} and {domain_ess_bulk:,.0f} "
                "effective draws"
            )
        sentence = sentence.format(**found) + "."
        if self.problems:
            sentence = f"Not converged: {'; '.join(self.problems)}. {sentence}"
        return [Check("Posterior sampling", "pass" if self.converged else "fail", sentence)]

    def log_likelihood(self, *, outcome_only: bool = False) -> xr.DataArray:
        """Return each stratum's log-likelihood, by chain, draw and stratum, as ArviZ takes it.

        It is that of X and K together, or with `outcome_only` that of X given K.
        """
        entries = self._mean_p.size * len(self.sample)
        refuse_above(entries, MAX_MATRIX_ENTRIES, "log-likelihoods, which loo() does without,")
        values, place = self._untied_log_likelihood(outcome_only)
        values, dims = values[..., place], (*DRAW, "stratum")
        coords = dict(zip(dims, map(np.arange, values.shape), strict=True))
        return xr.DataArray(values, coords, dims, name="strata")

    def _untied_log_likelihood(self, outcome_only: bool) -> tuple[FloatArray, IntArray]:
        # ArviZ raises on a stratum whose likelihood is the same at every draw, as an empty one's
        # often is. A ramp far below Monte Carlo error breaks the ties.
        values, place = self._distinct_log_likelihood(outcome_only)
        ramp = np.linspace(-_TIE_BREAK, _TIE_BREAK, self._mean_p.size)
        return values + ramp.reshape(*self._mean_p.shape, 1), place

    def loo(self, *, outcome_only: bool = False) -> "LeaveOneOut":
        """Return PSIS leave-one-stratum-out cross-validation, which ``az.compare`` takes.

        It scores X and K together. To choose covariates for the outcome, pass `outcome_only`, which
        scores X given K.
        """
        from gmle_ppl.bayes.loo import leave_one_out

        posterior = self.trace["posterior"].to_dataset()
        return leave_one_out(posterior, *self._untied_log_likelihood(outcome_only))

    def to_arviz(self) -> xr.DataTree:
        """Return the trace with "log_likelihood" by stratum, for all of ArviZ."""
        tree = self.trace.copy()
        tree["log_likelihood"] = self.log_likelihood().to_dataset()
        return tree

    def to_groups(self) -> Groups:
        return self.trace.to_dict()

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        return cls(sample, xr.DataTree.from_dict(dict(groups)))

    def __reduce__(self) -> tuple[Any, ...]:
        # A cached PyMC model does not pickle, and everything cached follows from these two.
        return type(self), (self.sample, self.trace)

    def __repr__(self) -> str:
        interval, found = self.credible_interval(), self.diagnostics
        return (
            f"<{type(self).__name__}: mean p {self.estimate:.3f}, 95% interval {interval.low:.3f} "
            f"to {interval.high:.3f}; {found['chains']} chains of {found['draws']:,} draws; "
            f"{'converged' if self.converged else self.remark}>"
        )
