"""Samples with no model of response: counts, measurements, and a likelihood of the user's own."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Atoms, FloatArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.families import Binomial, Normal, Poisson, Statistic
from gmle_ppl.validation import Checker, as_column, check_same_order


class BinomialCounts(Sample):
    """successes ~ Binomial(trials, p), given the trials. The parameter, and the target, is "p".

    Use `Strata` instead when the number of trials may be related to p.

    Parameters
    ----------
    successes
        One count a unit.
    trials
        A count for each unit, or one for all.
    """

    model = "binomial counts"

    def __init__(self, successes: ArrayLike, trials: ArrayLike) -> None:
        check_same_order(successes=successes, trials=trials)
        check = Checker(as_column(successes, "successes").size, "unit")
        self.successes = check.counts(successes, "successes")
        self.trials = check.counts(trials, "trials")
        check.at_most(self.successes, self.trials, "successes", "trials")
        if not self.trials.any():
            raise ValueError("there are no observations: trials is 0 in every unit")

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        return {"p": Statistic(Binomial(), self.successes, self.trials)}


class PoissonCounts(Sample):
    """events ~ Poisson(exposure * rate). The parameter, and the target, is "rate".

    Parameters
    ----------
    events
        One count a unit.
    exposure
        A positive number for each unit, or one for all.
    """

    model = "Poisson counts"

    def __init__(self, events: ArrayLike, exposure: ArrayLike = 1.0) -> None:
        check_same_order(events=events, exposure=exposure)
        check = Checker(as_column(events, "events").size, "unit")
        self.events = check.counts(events, "events")
        self.exposure = check.positives(exposure, "exposure")

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        return {"rate": Statistic(Poisson(), self.events, self.exposure)}


class NormalMeans(Sample):
    """values ~ Normal(theta, standard_errors). The parameter, and the target, is "theta".

    Parameters
    ----------
    values
        One measurement a unit.
    standard_errors
        A positive number for each unit, or one for all.
    bounds
        What is known of theta. Give bounds that exclude 0 for an estimand such as 1 / theta:
        without them its interval reflects only how near to 0 the grid comes.
    """

    model = "normal means"

    def __init__(
        self,
        values: ArrayLike,
        standard_errors: ArrayLike = 1.0,
        *,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        check_same_order(values=values, standard_errors=standard_errors)
        check = Checker(as_column(values, "values").size, "unit")
        self.values = check.reals(values, "values")
        self.standard_errors = check.positives(standard_errors, "standard_errors")
        if not bounds[0] < bounds[1]:
            raise ValueError(f"bounds must be (low, high) with low below high; got {bounds}")
        self._bounds = bounds

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        # The link's unit is the range of the central two thirds, or at least a standard error.
        low, centre, high = np.quantile(self.values, [1 / 6, 1 / 2, 5 / 6]).tolist()
        scale = max(high - low, float(np.median(self.standard_errors)))
        family = Normal(centre, scale, bounds=self._bounds)
        precision = (scale / self.standard_errors) ** 2
        return {"theta": Statistic(family, precision * family.link(self.values), precision)}


class CustomSample(Sample):
    """Data with your own likelihood, in one or two parameters.

    Parameters
    ----------
    data
        Columns of numbers, one entry a unit.
    log_likelihood
        ``log_likelihood(data, atoms)``. It receives each data column with shape (cells, 1) and
        each parameter with shape (atoms,), and returns cells by atoms.
    axes
        The values that each parameter may take. Intervals range over these and no others.
    target
        The parameter whose mean is the estimate. The default is the last.

    Examples
    --------
    >>> waits = CustomSample(
    ...     {"y": [0.2, 1.5, 0.7]},
    ...     lambda data, atoms: np.log(atoms["rate"]) - atoms["rate"] * data["y"],
    ...     {"rate": np.geomspace(0.1, 10, 100)},
    ... )
    >>> len(waits)
    3
    """

    model = "custom likelihood"

    def __init__(
        self,
        data: Mapping[str, ArrayLike],
        log_likelihood: Callable[[Mapping[str, FloatArray], Atoms], ArrayLike],
        axes: Mapping[str, ArrayLike],
        *,
        target: str | None = None,
    ) -> None:
        if not data or len(axes) not in (1, 2):
            raise ValueError("CustomSample needs at least one data column and one or two axes")
        check = Checker(as_column(next(iter(data.values())), "data").size, "unit")
        self.data = {name: check.reals(values, name) for name, values in data.items()}
        self.log_likelihood = log_likelihood
        self.axes = {name: np.unique(np.asarray(v, dtype=float)) for name, v in axes.items()}
        for name, nodes in self.axes.items():
            if not (nodes.size and np.isfinite(nodes).all()):
                raise ValueError(f"grid axis {name!r} needs finite values")
        self._parameter = list(axes)[-1] if target is None else target
        if self._parameter not in axes:
            raise ValueError(f"target must be one of {list(axes)}; got {target!r}")

    @property
    def statistics(self) -> dict[str, Statistic]:
        return {}

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {name: (nodes[0], nodes[-1]) for name, nodes in self.axes.items()}

    @property
    def parameter(self) -> str:
        return self._parameter

    def __len__(self) -> int:
        return next(iter(self.data.values())).size
