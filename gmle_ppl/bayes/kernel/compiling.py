"""How the kernel is compiled and cached."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core import event

# These flags let sums vectorise but keep NaN, by which a runaway trajectory is rejected.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    # Without inlining, a run that compiles and a run that loads the cache call copies that were
    # optimised, and so round, differently, and one seed would give two sets of draws.
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return njit(**options)(function)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba watches only the function's own file. A name that follows all of the kernel's files
    # keeps it from reusing code that is out of date.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{crc32(sources):08x}"
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return njit(nogil=True, **_OPTIONS)(function)


class _Notice(event.Listener):
    def __init__(self, enabled: bool) -> None:
        self._due = enabled

    def on_start(self, compilation: event.Event) -> None:
        if self._due:
            print("Compiling the sampler; later runs reuse it.", file=sys.stderr)
        self._due = False

    def on_end(self, compilation: event.Event) -> None:
        """The notice needs no follow-up."""


def compile_notice(enabled: bool) -> AbstractContextManager[Any]:
    """Return a context that says so on standard error, once, if anything in it is compiled."""
    return event.install_listener("numba:compile", _Notice(enabled))
