"""The model matrix of both links, and the covariance of their coefficients and of G."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.terms.term import Term

if TYPE_CHECKING:
    import pandas as pd

_LINKS = ("response", "p")


class ModelMatrix:
    """For each link, a row for each of some `units`, and a column for every coefficient.

    It is stored as indicators of the units' levels, times those levels' loadings. The widest key
    is the lead, whose columns come first. They are orthogonal, so thousands of areas cost no more
    than their rows.

    Attributes
    ----------
    blocks
        The columns of each term, by its link's number and the term.
    lead
        The number of the lead's levels, which have a column in each link.
    """

    def __init__(self, links: Sequence[Sequence[Term]], units: IntArray) -> None:
        self.links, self.rows = len(links), units.size
        keys = [t for t in links[0] if t.basis is None and all(t in terms for terms in links)]
        lead = max(keys, key=lambda term: term.width, default=None)
        self.lead = lead.width if lead else 0
        self.blocks: dict[tuple[int, Term], slice] = {}
        self.width = 0
        pairs = [(link, term) for link, terms in enumerate(links) for term in terms]
        for link, term in sorted(pairs, key=lambda pair: pair[1] is not lead):
            self.blocks[link, term] = slice(self.width, self.width + term.width)
            self.width += term.width
        if self.width:
            self._lay_out(units)

    def _lay_out(self, units: IntArray) -> None:
        codings = {id(term.codes): term for _, term in self.blocks}
        edges = np.cumsum([0, *(len(term.levels) for term in codings.values())])
        starts = dict(zip(codings, edges, strict=False))
        levels = np.array([starts[key] + term.codes[units] for key, term in codings.items()])
        self._indicators = sparse.csr_array(
            (np.ones(levels.size), levels.T.ravel(), np.arange(units.size + 1) * len(levels)),
            (units.size, edges[-1]),
        )
        self._transposed = self._indicators.T.tocsr()
        entries = []
        for (link, term), block in self.blocks.items():
            own = term.loadings.tocoo()
            first = link * edges[-1] + starts[id(term.codes)]
            entries.append((own.data, own.row + first, own.col + block.start))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        self._loadings = sparse.csr_array(
            (values, (rows, columns)), (self.links * edges[-1], self.width)
        )
        self._loadings_t = self._loadings.T.tocsr()

    def offsets(self, coefficients: FloatArray) -> FloatArray:
        """Return ``X @ coefficients``, links by rows."""
        if not self.width:
            return np.zeros((self.links, self.rows))
        effects = (self._loadings @ coefficients).reshape(self.links, -1)
        return np.array([self._indicators @ each for each in effects])

    def gradient(self, values: FloatArray) -> FloatArray:
        """Return ``X.T @ values``, for values by link and row, and perhaps a further axis."""
        if not self.width:
            return np.zeros((0, *values.shape[2:]))
        return self._loadings_t @ np.concatenate([self._transposed @ each for each in values])

    def information(self, weights: FloatArray) -> sparse.csr_array:
        """Return ``X.T @ W @ X``, for symmetric weights by link, link and row."""
        rows, table = self._transposed, np.empty((self.links, self.links), dtype=object)
        for first, second in zip(*np.triu_indices(self.links), strict=True):
            scaled = sparse.csr_array(
                (weights[first, second][rows.indices], rows.indices, rows.indptr),
                rows.shape,
                copy=True,
            )
            scaled.eliminate_zeros()
            table[first, second] = table[second, first] = scaled @ self._indicators
        return self._loadings_t @ sparse.block_array(table, format="csr") @ self._loadings

    def sums(self, weights: sparse.csr_array, values: FloatArray) -> sparse.csr_array:
        """Return each group's gradient. `weights` are groups by rows; `values` links by rows."""
        if not self.width:
            return sparse.csr_array((weights.shape[0], 0))
        by_level = [sparse.csr_array(weights * each) @ self._indicators for each in values]
        return sparse.hstack(by_level, format="csr") @ self._loadings


class Covariance:
    """The inverse information of the coefficients and of G's parameters together.

    Parameters
    ----------
    information
        By link, parameter of G and row. G's first parameters are the links' intercepts.
    own
        That of G's parameters alone, with their priors'.
    precision
        Of each coefficient's prior.
    least
        A lower bound on the information that G's parameters have in any direction.
    """

    def __init__(
        self,
        matrix: ModelMatrix,
        information: FloatArray,
        own: FloatArray,
        precision: FloatArray,
        least: float,
    ) -> None:
        self.matrix, self._own, self._least = matrix, own, least
        self._split = matrix.lead * matrix.links
        self._through = border = matrix.gradient(information.swapaxes(1, 2))
        if matrix.width:
            self._invert(matrix.information(information[:, : matrix.links]), precision)
            self._through = self._solve(border)
        self._of_g = self._positive_inverse(own - border.T @ self._through)

    def _invert(self, information: sparse.csr_array, precision: FloatArray) -> None:
        """Eliminate the lead, whose levels are tied only to themselves in the other link."""
        split, links, lead = self._split, self.matrix.links, self.matrix.lead
        diagonal = (information.diagonal() + precision)[:split]
        if links == 2 and lead:
            first, second, cross = *np.split(diagonal, 2), information.diagonal(lead)[:lead]
            determinant = first * second - cross**2
            tie, own = -cross / determinant, np.append(second, first) / np.tile(determinant, 2)
            self._lead = sparse.diags_array([tie, own, tie], offsets=[-lead, 0, lead], format="csr")
        else:
            self._lead = sparse.diags_array(1 / diagonal, shape=(split, split), format="csr")
        border = information[:split, split:]
        self._loadings = self._lead @ border
        rest = (information[split:, split:] - border.T @ self._loadings).toarray(order="C")
        rest[np.diag_indices_from(rest)] += precision[split:]
        # The rest's covariance is root @ root.T, and is never formed.
        lower = cholesky(rest.T, lower=True, overwrite_a=True, check_finite=False)
        self._root = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T if rest.size else rest

    def _positive_inverse(self, information: FloatArray) -> FloatArray:
        # Far from the optimum G's spreads can have negative information. Its size still serves.
        values, vectors = np.linalg.eigh(information)
        return vectors / np.maximum(np.abs(values), self._least) @ vectors.T

    def _solve(self, right: FloatArray) -> FloatArray:
        """Multiply by the coefficients' covariance given G."""
        first, second = right[: self._split], right[self._split :]
        rest = self._root @ (self._root.T @ (second - self._loadings.T @ first))
        return np.concatenate([self._lead @ first - self._loadings @ rest, rest])

    def times(self, terms: FloatArray, of_g: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Multiply a vector, or some columns, by the covariance. Both are in two parts."""
        of_g = self._of_g @ (of_g - self._through.T @ terms)
        return self._solve(terms) - self._through @ of_g if self.matrix.width else terms, of_g

    def diagonal(self) -> FloatArray:
        """Return each coefficient's variance."""
        lead, rest = (np.vecdot(x, x) for x in (self._loadings @ self._root, self._root))
        given_g = np.append(self._lead.diagonal() + lead, rest)
        return given_g + np.vecdot(self._through @ self._of_g, self._through)

    def of(self, terms: sparse.csr_array, of_g: FloatArray, *, whole: bool = False) -> FloatArray:
        """Return the variances of linear functions, a row each, or their `whole` covariance."""
        left = of_g - terms @ self._through
        found = left @ self._of_g @ left.T if whole else np.vecdot(left @ self._of_g, left)
        if not self.matrix.width:
            return found
        first, second = self._parts(terms)
        if whole:
            return found + first @ self._lead @ first.T + second @ second.T
        of_lead = (first @ self._lead * first).sum(axis=1)
        return found + of_lead + np.vecdot(second, second)

    def _parts(self, terms: sparse.csr_array) -> tuple[sparse.csr_array, FloatArray]:
        """Return linear functions' part in the lead, and the rest in independent standard units."""
        first = terms[:, : self._split]
        return first, (terms[:, self._split :] - first @ self._loadings).toarray() @ self._root

    def factors(
        self, terms: sparse.csr_array, of_g: FloatArray
    ) -> tuple[sparse.csr_array, FloatArray]:
        """Split linear functions in two, so that covariances are sums of the parts' products.

        The first part is in the lead, and as sparse as the functions. The second is narrow.
        """
        narrow = (of_g - terms @ self._through) @ np.linalg.cholesky(self._of_g)
        if not self.matrix.width:
            return terms, narrow
        first, second = self._parts(terms)
        if self._split:
            # The lead's blocks have at most two rows, so their roots have a closed form.
            own, tie = self._lead.diagonal(), self._lead.diagonal(self.matrix.lead)
            tie = tie / np.sqrt(own[: tie.size])
            roots = np.sqrt(own - np.append(np.zeros(self.matrix.lead), tie**2))
            first = first @ sparse.diags_array(
                [roots, tie], offsets=[0, -self.matrix.lead], shape=self._lead.shape
            )
        return first, np.hstack([second, narrow])

    def given_terms(self, of_g: FloatArray) -> FloatArray:
        """Return the variances of linear functions of G's parameters, were the terms known."""
        return np.vecdot(of_g @ self._positive_inverse(self._own), of_g)


def effects_table(effects: Mapping[tuple[str, Term], FloatArray]) -> "pd.DataFrame":
    """Lay out `Fit.effects`, from rows of means and sds for "response" or "p" and a term."""
    import pandas as pd

    # A prior may rescale a term in each link, so only its label says that the two are one.
    terms = {t.label: t for name in ("p", "response") for n, t in effects if n == name}.values()
    found = {(name, term.label): rows for (name, term), rows in effects.items()}
    values = [
        np.vstack([found.get((n, t.label), np.full((2, len(t.levels)), np.nan)) for n in _LINKS])
        for t in terms
    ]
    rows = [(term.label, level) for term in terms for level in term.levels]
    index = pd.MultiIndex.from_tuples(rows, names=["term", "level"])
    return pd.DataFrame(np.hstack(values).T, index, ["response", "response_sd", "p", "p_sd"])
