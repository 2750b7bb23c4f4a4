"""A sample's model: the terms that its specification asks for, and its distinct cells."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from gmle_ppl._types import IntArray
from gmle_ppl.cells import Cells
from gmle_ppl.data.sample import Sample
from gmle_ppl.grouping import group_index
from gmle_ppl.terms.building import build_terms
from gmle_ppl.terms.term import Terms

_MOST_CELLS = 4000
_SHARED: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


class Model:
    """link(rate_i) = a_i + u_i and link(p_i) = b_i + v_i, where a and b are sums of `terms`.

    The estimators differ in what they assume of G, the distribution of (u, v). A saved result
    gives its own `terms`, and its `cells` with each unit's cell, in place of those of the sample.
    """

    def __init__(
        self,
        sample: Sample,
        terms: Terms | None = None,
        cells: tuple[Cells, IntArray] | None = None,
    ) -> None:
        self.sample, self._cells = sample, cells
        self.terms = build_terms(sample) if terms is None else terms

    @cached_property
    def _collapsed(self) -> tuple[Cells, IntArray]:
        if self._cells is not None:
            return self._cells
        if not (codings := self.terms.codings):
            cells, index = Cells.of_units(self.sample.statistics)
            pools, pool = cells.pooled(_MOST_CELLS)
        else:
            pattern = group_index(codings)
            cells, index = Cells.of_units(self.sample.statistics, [pattern])
            pools, pool = cells.pooled(_MOST_CELLS * int(pattern.max() + 1), [pattern[cells.first]])
        return pools, index if pools is cells else pool[index]

    @property
    def cells(self) -> Cells:
        """Units with the same terms and data, or with similar data if very many differ."""
        return self._collapsed[0]

    @property
    def cell_index(self) -> IntArray:
        """The cell of each unit, in input order."""
        return self._collapsed[1]


def shared[T](owner: object, name: Hashable, compute: Callable[[], T]) -> T:
    """Do work on `owner` once, for as long as some fit holds the result.

    The result must refer to its owner, so that no other object can take the owner's identity.
    """
    if (found := _SHARED.get((id(owner), name))) is None:
        found = _SHARED[id(owner), name] = compute()
    return found


def model_of(sample: Sample) -> Model:
    """Return the sample's model, which all its estimators share."""
    return shared(sample, "model", lambda: Model(sample))
