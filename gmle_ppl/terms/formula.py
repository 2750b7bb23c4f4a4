"""Read a formula such as "repvote + (1|state)" as requests for terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl.data.keys import find_key


@dataclass(frozen=True, eq=False)
class Request:
    """Effects for the levels of `groups`, a slope in `amount`, or such a slope for each level.

    An `adaptable` request named a column without saying how to use it.
    """

    name: str
    groups: tuple[NDArray[Any], ...]
    amount: NDArray[Any] | None = None
    adaptable: bool = False


def parse_formula(formula: str, keys: Mapping[str, NDArray[Any]]) -> list[Request]:
    """Return a request for each term. Categories are pooled, with or without a bar."""
    import pandas as pd
    from formulae import model_description
    from formulae.environment import Environment

    try:
        model = model_description(formula)
    except Exception as error:  # The library's parser has no one class of error.
        raise ValueError(
            f"covariates={formula!r} is neither a column nor a formula: {error}"
        ) from None
    if model.response is not None:
        raise ValueError(f"covariates={formula!r} must have no outcome: leave out all up to the ~")
    requests = []
    for term in (*model.common_terms, *model.group_terms):
        names = {name: keys[find_key(keys, name, "covariates")] for name in term.var_names if name}
        table = pd.DataFrame(names).infer_objects()
        groups: list[NDArray[Any]] = []
        amounts: list[NDArray[Any]] = []
        varying, factor = getattr(term, "expr", term), getattr(term, "factor", None)
        for parts, grouping in ((varying, False), (factor, True)):
            for part in getattr(parts, "components", ()):
                if hasattr(part, "call"):
                    part.set_type(table, Environment([{"np": np, "log": np.log, "sqrt": np.sqrt}]))
                    values = part.call.eval(table, part.env)
                    values = np.asarray(values.data if part.kind == "categoric" else values)
                    numeric = part.kind == "numeric"
                else:
                    values = table[part.name].to_numpy()
                    numeric = values.dtype.kind in "iuf"
                if values.ndim != 1:
                    raise ValueError(f"the term {part.name} in covariates must give one column")
                (amounts if numeric and not grouping else groups).append(values)
        if groups or amounts:
            amount = np.array(amounts, dtype=float).prod(axis=0) if amounts else None
            requests.append(Request(term.name.removeprefix("1|"), tuple(groups), amount))
    return requests
