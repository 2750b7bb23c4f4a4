"""A term is a basis and a prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.priors import LogNormal

type Kind = Literal["pooled", "slope", "random slope", "trend", "bend", "composition"]


@dataclass(frozen=True, eq=False)
class Term:
    """An effect for each of some `levels`, and each unit's level as `codes`.

    The effects are ``basis @ coefficients``, or without a basis the coefficients themselves. These
    are independent, with mean 0 and a spread that is learned under the `prior`.
    """

    name: str
    kind: Kind
    codes: IntArray
    levels: Sequence[Any]
    basis: FloatArray | sparse.csr_array | None
    prior: LogNormal

    @property
    def label(self) -> str:
        """A name that no other term of the model has, as in the table of effects."""
        plain = self.kind in ("pooled", "slope", "random slope")
        return self.name if plain else f"{self.name} ({self.kind})"

    @property
    def notation(self) -> str:
        """How the term enters, as lme4 would write it. Those that lme4 lacks name their kind."""
        if self.kind in ("pooled", "random slope"):
            return f"(1|{self.name})" if self.kind == "pooled" else f"(0 + {self.name})"
        return f"{self.kind}({self.name})" if self.prior.log_sd else self.name

    @property
    def width(self) -> int:
        """The number of coefficients."""
        return len(self.levels) if self.basis is None else self.basis.shape[1]

    @property
    def loadings(self) -> sparse.csr_array:
        """The basis as a sparse matrix, levels by coefficients."""
        return sparse.csr_array(sparse.eye_array(self.width) if self.basis is None else self.basis)

    def effects(self, coefficients: FloatArray) -> FloatArray:
        """Return each level's effect, for coefficients along the last axis."""
        return coefficients if self.basis is None else coefficients @ self.basis.T


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of each link. With none, this is the paper's model.

    Attributes
    ----------
    response, outcome
        The terms of a and of b.
    covariates
        The names of the terms that come from keys, and not from size or kappa.
    """

    response: tuple[Term, ...] = ()
    outcome: tuple[Term, ...] = ()
    covariates: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        """Every term's notation, once. Joined by plus signs, they state the model."""
        return list(dict.fromkeys(term.notation for term in (*self.outcome, *self.response)))

    @property
    def codings(self) -> list[IntArray]:
        """The distinct arrays of codes. Units that agree in all of them have the same offsets."""
        return list({id(t.codes): t.codes for t in (*self.outcome, *self.response)}.values())
