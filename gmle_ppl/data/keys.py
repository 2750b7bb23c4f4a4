"""Find the columns that describe strata, and number their levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.validation import MISSING_LEVEL, suggestion


def find_key(keys: Mapping[str, Any], name: str, option: str) -> str:
    """Return the key that `name` means, in any letter case. `option` is where it was named."""
    alike = [key for key in keys if str(key).lower() == str(name).lower()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    hint = suggestion(name, keys) or "; a column of people's rows must be in strata"
    raise ValueError(f"{option}={name!r} is not among the strata's columns {list(keys)}{hint}")


def number_levels(values: NDArray[Any]) -> tuple[IntArray, list[Any]]:
    """Return each value's code and the sorted levels. Missing values are the last level."""
    import pandas as pd

    codes, levels = pd.factorize(pd.Series(values), sort=True)
    missing = codes < 0
    codes[missing] = len(levels)
    return codes.astype(np.int64), [*levels.tolist(), *[MISSING_LEVEL] * bool(missing.any())]


def split_categorical(values: Any) -> tuple[Any, ArrayLike | None]:
    """Return a key's values and, for a pandas Categorical, its order, which may be empty."""
    if isinstance(values, np.ndarray | list | tuple):
        return values, None
    import pandas as pd

    if not isinstance(values, pd.Series | pd.Index | pd.Categorical) or values.dtype != "category":
        return values, None
    kind: Any = values.dtype
    order = kind.categories if kind.ordered else kind.categories[:0]
    # Whole numbers with a blank among them would otherwise turn into floats.
    return values.astype(object) if pd.isna(values).any() else values, np.array(order)
