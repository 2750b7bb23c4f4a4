"""What the estimators need from a sampling model."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import Signature, signature
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.data.cells import Cells
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition
from gmle_ppl.data.specification import Specification
from gmle_ppl.target import Target
from gmle_ppl.terms.term import Design


@dataclass(frozen=True)
class Parameter:
    """One parameter of a model: its range, and the scale on which its reference is normal.

    `centre` and `spread` are rough guesses on the scale of `link`.
    """

    bounds: tuple[float, float]
    link: Callable[[FloatArray], FloatArray]
    centre: float
    spread: float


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
    """Checked data from one sampling model. A new model subclasses this in one file.

    It cannot be changed once its constructor has returned.
    """

    model: str
    """The model in words."""
    parameter: str
    """The parameter whose mean is the estimate."""
    default_points = 300
    """Base nodes on each axis of the default grid."""

    fixed_nodes = False
    """Whether the axes list every value that a parameter may take."""

    units = "units"
    """What one entry of the data is, in the plural."""

    name = ""
    notes: tuple[str, ...] = ()
    labels: NDArray[Any] | None = None
    size: FloatArray | None = None
    spec = Specification()
    _given: tuple[str, ...]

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
        return self._with(spec=spec)

    def check_specification(self, spec: Specification) -> None:
        """Raise ``ValueError`` for a choice that this model cannot honour."""
        if spec.target not in (None, "mixture") or spec.covariates or spec.odds_ratio != (1, 1):
            raise ValueError(f"target, covariates and odds_ratio need Strata, not {self.model}")
        self._check_floor(spec)

    def _check_floor(self, spec: Specification) -> None:
        if spec.min_rate or spec.min_relative_rate:
            if "rate" not in self.parameters:
                raise ValueError(f"min_rate needs a model with a rate, not {self.model}")
            if spec.min_rate > (highest := self.parameters["rate"].bounds[1]):
                raise ValueError(f"min_rate must be from 0 to {highest}; got {spec.min_rate!r}")

    @cached_property
    def memo(self) -> WeakValueDictionary[str, Any]:
        """Work that several estimators share, for as long as one of their fits holds it."""
        # The work refers to this sample, so a strong hold would leave its arrays to the collector.
        return WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "memo"}

    @cached_property
    def target(self) -> Target:
        """The target that `spec` asks for."""
        return Target(np.ones(len(self)), at_hand=False)

    @cached_property
    def design(self) -> Design:
        """The terms that `spec` asks for."""
        return Design()

    @abstractmethod
    def find_cells(self) -> tuple[Cells, IntArray]:
        """Return the cells, pooled if there are very many, and the cell of each unit."""

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]:
        """The parameters, in the order of the grid's axes."""

    @abstractmethod
    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        """Return nodes for each parameter that span its whole range and resolve the cells."""

    @abstractmethod
    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        """Return one matrix, cells by nodes, for each axis. The log-likelihood is their sum."""

    @abstractmethod
    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return goodness-of-fit cells: by the model's rule, or those `chosen`."""

    def parameters_for(self, cells: Cells) -> Mapping[str, Parameter]:
        """Return the parameters, centred on what the shifts of `cells` leave unexplained."""
        return self.parameters

    def default_grid(self, cells: Cells, points: int) -> Grid:
        """Return the grid for the anchored and exact fits and for intervals."""
        return Grid.product(self.axes(cells, points))

    def recipe_grid(self, cells: Cells, points: int) -> Grid:
        """Return the grid for the paper's EM."""
        return self.default_grid(cells, points)

    def given_grid(self, axes: Mapping[str, ArrayLike]) -> Grid:
        """Return the product of axes that the user supplied, after checking them."""
        if set(axes) != set(self.parameters):
            raise ValueError(f"grid needs the axes {list(self.parameters)}; got {list(axes)}")
        nodes = {name: np.unique(np.asarray(axes[name], dtype=float)) for name in self.parameters}
        for name, values in nodes.items():
            low, high = self.parameters[name].bounds
            if not (
                values.size and np.all(np.isfinite(values) & (low <= values) & (values <= high))
            ):
                raise ValueError(f"grid axis {name!r} needs finite values from {low} to {high}")
        return Grid.product(nodes)

    def cell_values(self, cells: Cells, name: str, nodes: FloatArray) -> FloatArray:
        """Return a parameter's value at some of G's nodes: cells by nodes, if cells differ."""
        return nodes

    def inclusion(self, atoms: Atoms) -> FloatArray | None:
        """Return the chance that a unit at each atom is in the data, or None if all are."""
        return None

    @cached_property
    def _collapsed(self) -> tuple[Cells, IntArray]:
        return self.find_cells()

    @property
    def cells(self) -> Cells:
        """The distinct observations, with their counts."""
        return self._collapsed[0]

    @property
    def cell_index(self) -> IntArray:
        """The cell of each unit, in input order."""
        return self._collapsed[1]

    def __len__(self) -> int:
        return self.cell_index.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} units; {self.model}>"
