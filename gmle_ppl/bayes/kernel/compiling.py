"""How the kernel is compiled and cached."""

from collections.abc import Callable
from typing import Any

from numba import njit

# These flags let sums vectorise but keep NaN, by which a runaway trajectory is rejected.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Numba checks only the entry point's own file for changes, so after editing another kernel file
    delete this folder's ``__pycache__``.
    """
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return njit(nogil=True, **_OPTIONS)(function)


def needs_compiling(function: Any) -> bool:
    """Whether the next call of an entry point finds nothing in memory or on disk."""
    if function.signatures:
        return False
    index = getattr(function._cache, "_cache_file", None)
    return index is None or not index._load_index()
