"""What every kind of data offers to the estimators."""

from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from inspect import Signature, signature
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.specification import Specification
from gmle_ppl.data.survey import Survey
from gmle_ppl.families import Binomial, Family, Statistic
from gmle_ppl.target import Target


class _FrozenOnceMade(ABCMeta):
    @property
    def __signature__(cls: Any) -> Signature:
        # Otherwise help() would show that of `__call__`.
        return signature(partial(cls.__init__, None))

    def __call__(cls, *args: Any, **options: Any) -> Any:
        sample = super().__call__(*args, **options)
        vars(sample)["_given"] = tuple(
            name
            for name in vars(sample)
            if not isinstance(getattr(cls, name, None), cached_property)
        )
        return sample


class Sample(metaclass=_FrozenOnceMade):
    """Checked columns of data, which cannot be changed once the constructor has returned.

    A subclass writes `statistics`, and so names the family of each.
    """

    model: str
    """The sampling model in words."""
    units = "units"
    """What one entry of the data is, in the plural."""

    name = ""
    notes: tuple[str, ...] = ()
    labels: NDArray[Any] | None = None
    spec = Specification()

    # Only strata have these. They are what the terms are made from.
    keys: Mapping[str, NDArray[Any]] = MappingProxyType({})
    covariates: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    categories: Mapping[str, NDArray[Any]] = MappingProxyType({})
    size: FloatArray | None = None
    invited: IntArray | None = None
    survey: Survey | None = None
    family_name = "binomial"
    binary = True
    """Whether each of the trials is a success or a failure."""
    shared_variance = 0.0
    """Of an error that the models do not see, and that all units share."""

    _given: tuple[str, ...]

    @property
    @abstractmethod
    def statistics(self) -> Mapping[str, Statistic]:
        """The data on each parameter: on the "rate" of response, if any, and on the outcome."""

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest value of each parameter."""
        return {name: data.family.bounds for name, data in self.statistics.items()}

    @property
    def parameter(self) -> str:
        """The parameter whose mean is the estimate."""
        return list(self.statistics)[-1]

    @cached_property
    def target(self) -> Target:
        """The target that `spec` asks for."""
        return Target(np.ones(len(self)), at_hand=False)

    @property
    def exposure_estimated(self) -> bool:
        """Whether each size sums the weights of the people counted, so that K has no law."""
        return self.invited is None and self.survey is not None and self.survey.sizes_estimated

    @property
    def effective_people(self) -> NDArray[Any]:
        """How many observations of a simple random sample each unit's data are worth."""
        return self.statistics[self.parameter].exposure

    @cached_property
    def observed_weight(self) -> FloatArray:
        """The sum of each unit's observed people's weights, which are 1 without a survey."""
        return self.effective_people.astype(float)

    @cached_property
    def unit_weight(self) -> FloatArray:
        """The weight that is worth one observation in each unit, empty or not."""
        return np.ones(len(self))

    @property
    def modelled_survey(self) -> Survey | None:
        """The people as the models see them, if their residuals are to give the variance."""
        return self.survey

    def sizes_are_estimates(self, target: Target) -> bool:
        """Whether a target's weights only count or weigh the sample's own people."""
        return False

    def __setattr__(self, name: str, value: Any) -> None:
        if "_given" in vars(self):
            raise AttributeError(f"a sample is frozen: make a new one with another {name}")
        super().__setattr__(name, value)

    def _with(self, **changes: Any) -> Self:
        """Return a copy with other attributes, which are not checked, and nothing cached."""
        sample = object.__new__(type(self))
        given = {name: getattr(self, name) for name in self._given} | changes
        vars(sample).update(given, _given=tuple(given))
        return sample

    def specify(self, **choices: Any) -> Self:
        """Return the same data under other choices of `Specification`. None changes nothing."""
        spec = replace(self.spec, **{name: v for name, v in choices.items() if v is not None})
        if spec == self.spec:
            return self
        self.check_specification(spec)
        if spec.min_rate or spec.min_relative_rate:
            if "rate" not in self.statistics:
                raise ValueError(f"min_rate needs a model with a rate, not {self.model}")
            if spec.min_rate > (highest := self.bounds["rate"][1]):
                raise ValueError(f"min_rate must be from 0 to {highest:g}; got {spec.min_rate!r}")
        return self._with(spec=spec)

    def check_specification(self, spec: Specification) -> None:
        """Raise ``ValueError`` for a choice that these data cannot honour."""
        if spec.target not in (None, "mixture") or spec.covariates or spec.odds_ratio != (1, 1):
            raise ValueError(f"target, covariates and odds_ratio need Strata, not {self.model}")

    def __len__(self) -> int:
        return self.statistics[self.parameter].total.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} units; {self.model}>"


class ProportionSample(Sample):
    """`successes` among `trials`, where the trials are responses whose "rate" may go with "p"."""

    successes: IntArray
    trials: IntArray
    outcome = ""
    truncated = False
    family: Family = Binomial()
    """The law of one person's outcome."""

    def __len__(self) -> int:
        return self.trials.size

    @property
    def target_name(self) -> str:
        """The target in force, where there is a choice."""
        return ""

    @property
    def outcome_counts(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """X and K as evidence on p."""
        return self.successes, self.trials

    @property
    def totals(self) -> NDArray[Any]:
        """The plain sum of each unit's outcomes."""
        return self.successes

    @property
    def stratum_variances(self) -> NDArray[Any]:
        """The mean square of each unit's outcomes about their own mean."""
        successes, trials = self.outcome_counts
        return self.family.variance(self.family.observed_mean(successes, trials))

    @property
    def design_effect(self) -> float | None:
        """The weighted estimate's variance over a simple random sample's. None without a survey."""
        return None

    @property
    def empty_share(self) -> float:
        """The share of units with no observation."""
        return float(np.mean(self.trials == 0))

    @property
    def empty_population_share(self) -> float:
        """The share of the target population in units with no observation."""
        return float(self.target.shares @ (self.trials == 0))
