"""The terms that shift a stratum's response and its p. Every model-based row fits these.

    link(rate_i) = a_i + u_i,    logit(p_i) = b_i + coupling * a_i + v_i,    (u, v) ~ G

a and b are sums of terms, each with normal coefficients whose spread is learned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gmle_ppl._types import FloatArray, IntArray

type Kind = Literal["pooled", "slope", "trend", "bend", "make-up"]


@dataclass(frozen=True, eq=False)
class Term:
    """A shift for each of some `levels`, and each unit's level as `codes`.

    The shifts are ``basis @ coefficients``, or without a basis the coefficients themselves. These
    are independent N(0, spread^2), and log(spread) is N(log(`scale`), `doubt`^2).
    """

    name: str
    kind: Kind
    codes: IntArray
    levels: Sequence[Any]
    basis: FloatArray | None
    scale: float
    doubt: float

    @property
    def label(self) -> str:
        """A name that no other term of the design has."""
        return self.name if self.kind in ("pooled", "slope") else f"{self.name} ({self.kind})"

    @property
    def width(self) -> int:
        """The number of coefficients."""
        return len(self.levels) if self.basis is None else self.basis.shape[1]

    def shifts(self, coefficients: FloatArray) -> FloatArray:
        """Return each level's shift, for coefficients along the last axis."""
        return coefficients if self.basis is None else coefficients @ self.basis.T


@dataclass(frozen=True, eq=False)
class Design:
    """The terms of each link. With none, this is the paper's model.

    Attributes
    ----------
    response, outcome
        The terms of a and of b.
    coupling
        The standard deviation of the coupling's normal prior, whose mean is 0.
    covariates
        The names of the terms that come from keys, and not from size or kappa.
    """

    response: tuple[Term, ...] = ()
    outcome: tuple[Term, ...] = ()
    coupling: float = 0.0
    covariates: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Every term's name, once."""
        return list(dict.fromkeys(term.name for term in (*self.outcome, *self.response)))

    @property
    def codings(self) -> list[IntArray]:
        """The distinct arrays of codes. Units that agree in all of them have the same shifts."""
        return list({id(t.codes): t.codes for t in (*self.outcome, *self.response)}.values())
