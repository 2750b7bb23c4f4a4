"""Read a formula such as "log(income) + (1|state)". The library `formulae` does the work.

It stops at the first thing that it does not understand, and passes over some others. The classes
here refuse those, and add the spellings of R.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulae.environment import Environment
from formulae.expr import Unary
from formulae.parser import Parser
from formulae.resolver import Resolver
from formulae.scanner import Scanner
from formulae.terms import Intercept, Model, Term
from formulae.terms import Variable as Name
from formulae.terms.call_resolver import CallResolver, LazyCall, LazyVariable
from formulae.transforms import TRANSFORMS

from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.terms.variable import Request, Variable, crossed, variable_of
from gmle_ppl.validation import suggestion

_OF_ONE_NUMBER = "log log2 log10 log1p exp sqrt abs floor sin cos"
_OF_FORMULAE = "I center scale standardize poly bs cr cc"
_FUNCTIONS = {
    # NumPy would take a second argument, as in log(x, base), for the place to write its result.
    **{name: partial(vars(np)[name], out=None) for name in _OF_ONE_NUMBER.split()},
    **{function.__name__: function for function in (np.minimum, np.maximum, np.clip, np.where)},
    **{name: TRANSFORMS[name] for name in _OF_FORMULAE.split()},
    **dict.fromkeys(("C", "factor"), lambda values: pd.Categorical(values)),
}
# Brackets are a function with no name, so that a term's name keeps them.
_ENVIRONMENT = Environment([_FUNCTIONS, {"": TRANSFORMS["I"]}])


def read_formula(formula: str, sample: Sample) -> list[Request]:
    """Return a request for each of the formula's terms, with its variables evaluated."""
    try:
        parser = Parser(_Scanner(formula.strip().removeprefix("~")).scan())
        resolver = _Terms(parser.parse())
        if not parser.at_end():
            raise ValueError(
                f"it cannot be read from {parser.peek().lexeme!r} on. Join terms with +, and put "
                "`backquotes` round a name that has a space or a sign"
            )
        model = Model() + resolver.resolve()
    except Exception as error:  # The library has no one class of error.
        raise ValueError(
            f"covariates={formula!r} is neither a column nor a formula: {error}"
        ) from None
    found: dict[str, Variable] = {}

    def variables(term: Any) -> tuple[Variable, ...]:
        names = [] if term == Intercept() else [part.name for part in term.components]
        for name in (name for name in names if name not in found):
            if name in resolver.calls:
                found[name] = _evaluated(*resolver.calls[name], sample)
            else:
                found[name] = variable_of(sample, name)
        return tuple(found[name] for name in names)

    requests = [Request(variables(term)) for term in model.common_terms if term != Intercept()]
    return requests + [Request(variables(t.expr), variables(t.factor)) for t in model.group_terms]


def _evaluated(call: LazyCall, names: list[str], sample: Sample) -> Variable:
    """Evaluate a call on the strata that have all its keys. It is blank for the others."""
    if not names:
        raise ValueError(f"the term {call} in covariates names no key")
    sources = {name: variable_of(sample, name) for name in names}
    table = pd.DataFrame({name: source.values for name, source in sources.items()}).dropna()
    try:
        with np.errstate(all="ignore"):
            values = pd.DataFrame(call.eval(table, _ENVIRONMENT)).set_axis(table.index)
    except Exception as error:  # Each function has errors of its own.
        raise ValueError(f"the term {call} in covariates cannot be evaluated: {error}") from None
    everywhere = values.reindex(range(len(sample)))
    if values.select_dtypes("number").empty:
        return Variable(str(call), "category", *number_levels(everywhere.iloc[:, 0]))
    if (bad := table[~np.isfinite(values).all(axis=1)]).size:
        where = " and ".join(f"{name} is {value}" for name, value in bad.iloc[0].items())
        raise ValueError(
            f"the term {call} in covariates is not a finite number where {where}; "
            "change the function, or make that value a blank"
        )
    codes, levels, example = crossed(list(sources.values()))
    return Variable(str(call), "measurement", codes, levels, everywhere.to_numpy(float)[example])


class _Scanner(Scanner):
    """Also reads ^, || and names that start with an underscore."""

    def scan_token(self) -> None:
        if self.peek() == "~":
            raise ValueError("it must have no outcome, so leave out all up to the ~")
        if self.peek() == "_":
            self.identifier()
        elif self.match("^"):
            self.add_token("STAR_STAR")
        elif self.peek() == self.peek_next() == "|":
            self.advance()
        else:
            super().scan_token()


class _Terms(Resolver):
    """Expands a formula into terms. Each call becomes a name, and is set aside in `calls`."""

    def __init__(self, expr: Any) -> None:
        super().__init__(expr)
        self.calls: dict[str, tuple[LazyCall, list[str]]] = {}
        self._bars = 0

    def visitBinaryExpr(self, expr: Any) -> Any:
        before, terms = self._bars, super().visitBinaryExpr(expr)
        if self._bars > before and expr.operator.kind not in ("PLUS", "MINUS"):
            raise ValueError("a term with a bar can only be added to the others")
        self._bars += expr.operator.kind == "PIPE"
        return terms

    def visitCallExpr(self, expr: Any) -> Term:
        resolver = _Call(expr)
        call = resolver.resolve()
        self.calls[str(call)] = call, resolver.names
        return Term(Name(str(call)))

    def visitVariableExpr(self, expr: Any) -> Term:
        return Term(Name(_plain_name(expr)))


class _Call(CallResolver):
    """Prepares a call of the allowed functions, and collects the `names` of its keys."""

    def __init__(self, expr: Any) -> None:
        super().__init__(expr)
        self.names: list[str] = []

    def visitBinaryExpr(self, expr: Any) -> Any:
        # The library would read -x^2 as (-x)^2.
        if expr.operator.kind == "STAR_STAR" and isinstance(expr.left, Unary):
            raise ValueError("write a sign with a power as -(x^2) or as (-x)^2")
        return super().visitBinaryExpr(expr)

    def visitCallExpr(self, expr: Any) -> LazyCall:
        call = super().visitCallExpr(expr)
        name = call.callee = call.callee.removeprefix("np.")
        if name not in _FUNCTIONS:
            raise ValueError(
                f"there is no function {name!r}{suggestion(name, _FUNCTIONS)}; "
                f"choose from {', '.join(_FUNCTIONS)}"
            )
        return call

    def visitGroupingExpr(self, expr: Any) -> LazyCall:
        return LazyCall("", [expr.expression.accept(self)], {})

    def visitQuotedNameExpr(self, expr: Any) -> LazyVariable:
        self.names.append(expr.expression.lexeme[1:-1])
        return LazyVariable(self.names[-1])

    def visitVariableExpr(self, expr: Any) -> LazyVariable:
        self.names.append(_plain_name(expr))
        return LazyVariable(self.names[-1])


def _plain_name(expr: Any) -> str:
    if expr.level:
        raise ValueError(f"write one level as I({expr.name.lexeme} == {expr.level.value!r})")
    return expr.name.lexeme
