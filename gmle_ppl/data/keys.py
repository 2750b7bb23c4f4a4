"""Find the columns that describe strata, and number their levels."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.validation import MISSING_LEVEL


def find_key(keys: Mapping[str, Any], name: str, option: str) -> str:
    """Return the key that `name` means, in any letter case. `option` is where it was named."""
    alike = [key for key in keys if str(key).lower() == str(name).lower()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    near = get_close_matches(str(name), map(str, keys), 1)
    raise ValueError(
        f"{option}={name!r} is not among the strata's columns {list(keys)}"
        + (
            f"; did you mean {near[0]!r}?"
            if near
            else "; a column of people's rows must be in strata"
        )
    )


def number_levels(values: NDArray[Any]) -> tuple[IntArray, list[Any]]:
    """Return each value's code and the sorted levels. Missing values are the last level."""
    import pandas as pd

    codes, levels = pd.factorize(pd.Series(values), sort=True)
    missing = codes < 0
    codes[missing] = len(levels)
    return codes.astype(np.int64), [*levels.tolist(), *[MISSING_LEVEL] * bool(missing.any())]
