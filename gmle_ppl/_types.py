"""Type aliases shared by every stage."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type Atoms = Mapping[str, FloatArray]
type Eta = Callable[[Atoms], ArrayLike]
type Seed = int | np.random.Generator | np.random.SeedSequence | None
