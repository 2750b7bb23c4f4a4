"""A design's terms as the arrays that the kernel and the PyMC model read."""

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel.layout import RATE, SPREADS, P, Terms
from gmle_ppl.samples.design import Design, Term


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

        # Terms with the same codes share their levels. Level 0 belongs to every row.
        starts, columns, self.levels = {}, [], 1
        for _, term in self.terms:
            if id(term.codes) not in starts:
                starts[id(term.codes)] = self.levels
                columns.append(self.levels + term.codes[units])
                self.levels += len(term.levels)
        self.codes = np.array(columns, np.uint32).reshape(-1, units.size).T.copy()

        parts = [np.empty((4, 0))]
        for (link, term), block in zip(self.terms, self.blocks, strict=True):
            basis = _basis(term)
            mean = np.bincount(term.codes[units], centring, basis.shape[0]) @ basis
            entry = basis.tocoo()
            level = np.append(starts[id(term.codes)] + entry.row, np.zeros(term.width))
            effect = block.start + np.append(entry.col, np.arange(term.width))
            parts.append(
                np.array([np.full(level.size, link), level, effect, [*entry.data, *-mean]])
            )
        entries = np.hstack(parts)
        self.places, self.loading = entries[:3].T.astype(np.uint32, order="C"), entries[3].copy()

    def for_kernel(self, rows: IntArray | slice = slice(None)) -> Terms:
        """Return the terms of some rows, with scratch space of their own."""
        places = self.places + np.array([0, 0, self.first_effect], np.uint32)
        return Terms(self.codes[rows], places, self.loading, np.zeros((2, self.levels)))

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
        for codes in self.codes[rows].T:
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
