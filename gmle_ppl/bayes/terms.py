"""A design's terms as the arrays that the kernel and the PyMC model read."""

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel.layout import RATE, SPREADS, P, Terms
from gmle_ppl.data.cells import group_index
from gmle_ppl.terms.term import Design, Term


class TermLayout:
    """The effects of both links in one vector: the response's terms, and then the outcome's.

    Parameters
    ----------
    units
        A unit of each row of the table.
    centring
        Each row's share in the mean shift that is taken off, so that G alone sets the level.
    """

    def __init__(self, design: Design, units: IntArray, centring: FloatArray) -> None:
        self.terms = [(RATE, t) for t in design.response] + [(P, t) for t in design.outcome]
        widths = [term.width for _, term in self.terms]
        ends = np.cumsum(widths, dtype=np.int64)
        self.blocks = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        self.term_of = np.repeat(np.arange(len(widths)), widths)
        self.first_effect = SPREADS + len(widths) if widths else SPREADS - 1

        # Level 0 belongs to every row.
        columns, parts, self.levels = [], [np.empty((4, 0))], 1
        for codes, members in _crossings([term for _, term in self.terms], units):
            unit = np.zeros(codes.max() + 1, np.int64)
            unit[codes] = units
            for link, term, block in ((*self.terms[i], self.blocks[i]) for i in members):
                basis = _basis(term)[term.codes[unit]]
                entry, mean = basis.tocoo(), np.bincount(codes, centring) @ basis
                level = np.append(self.levels + entry.row, np.zeros(term.width))
                effect = block.start + np.append(entry.col, np.arange(term.width))
                loading = np.append(entry.data, -mean)
                parts.append(np.array([np.full(level.size, link), level, effect, loading]))
            columns.append(self.levels + codes)
            self.levels += unit.size
        self.codes = np.array(columns, np.uint32).reshape(-1, units.size)
        entries = np.hstack(parts)
        # Along diagonals no sum in the kernel waits for the one before it.
        entries = entries[:, np.lexsort([entries[1], entries[1] - entries[2]])]
        self.places, self.loading = entries[:3].T.astype(np.uint32, order="C"), entries[3].copy()

    def for_kernel(self, rows: IntArray) -> Terms:
        """Return the terms of some rows, with scratch space of their own."""
        places = self.places + np.array([0, 0, self.first_effect], np.uint32)
        return Terms(
            np.ascontiguousarray(self.codes[:, rows]),
            places,
            self.loading,
            np.zeros((2, self.levels)),
        )

    def shifts(
        self, effects: FloatArray, coupling: FloatArray, rows: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the shifts in the rate's link and in p's, each draws by rows."""
        link, level, effect = self.places.T.astype(np.int64)
        loadings = sparse.csr_array(
            (self.loading, (link * self.levels + level, effect)),
            (2 * self.levels, self.term_of.size),
        )
        levels = (loadings @ effects.T).reshape(2, self.levels, len(effects))
        levels[P] += coupling * levels[RATE]
        shifts = np.repeat(levels[:, :1], rows.size, axis=1)
        for codes in self.codes[:, rows]:
            shifts += levels[:, codes]
        return shifts[RATE].T, shifts[P].T

    def information(self, units: IntArray, by_row: FloatArray) -> FloatArray:
        """Return each effect's precision if the others were known, from the rows' in each link."""
        parts = [np.empty(0)]
        for link, term in self.terms:
            basis = _basis(term)
            by_level = np.bincount(term.codes[units], by_row[link], basis.shape[0])
            parts.append(by_level @ basis.power(2) - (by_level @ basis) ** 2 / by_level.sum())
        return np.concatenate(parts).clip(0)


def _basis(term: Term) -> sparse.csr_array:
    return sparse.csr_array(sparse.eye_array(term.width) if term.basis is None else term.basis)


def _crossings(terms: list[Term], units: IntArray) -> list[tuple[IntArray, list[int]]]:
    """Group the terms, and number the combinations of each group's levels in the rows.

    A row looks up one shift a group, so keys are crossed while that leaves few combinations.
    """
    sharing: dict[int, list[int]] = {}
    for i, term in enumerate(terms):
        sharing.setdefault(id(term.codes), []).append(i)
    groups: list[tuple[IntArray, list[int]]] = []
    for members in sorted(sharing.values(), key=lambda same: len(terms[same[0]].levels)):
        codes = terms[members[0]].codes[units]
        if groups:
            crossed, both = group_index([groups[-1][0], codes]), groups[-1][1] + members
            entries = sum(1 if terms[i].basis is None else terms[i].width for i in both)
            if (crossed.max() + 1) * entries < units.size / 2:
                groups[-1] = crossed, both
                continue
        groups.append((group_index([codes]), members))
    return groups
