"""How the kernel is compiled and cached."""

import gc
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zlib import crc32

from numba import njit
from numba.core import event

# The kernel allocates nothing, so it can do without reference counts, which are slow to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# These flags let sums vectorise but keep NaN, by which a runaway trajectory is rejected.
_FAST = {"reassoc", "contract", "arcp", "nsz"}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function, with strict arithmetic, that only other compiled functions call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "fastmath": False}
    return njit(**options)(function)


def vectorised(function: Callable[..., Any]) -> Any:
    """As `compiled`, for a function with long loops, or one that calls such a function."""
    # Without inlining, a run that compiles and a run that loads the cache call copies that were
    # optimised, and so round, differently, and one seed would give two sets of draws.
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return njit(fastmath=_FAST, **options)(function)


def spliced(function: Callable[..., Any]) -> Any:
    """Paste a function into its one caller. Each level of calls compiles all below it again."""
    return njit(inline="always")(function)


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba watches only the function's own file. A name that follows all of the kernel's files,
    # which define every layout that it reads, keeps it from reusing code that is out of date.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{crc32(sources):08x}"
    try:
        dispatcher = njit(cache=True, nogil=True, fastmath=_FAST, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        dispatcher = njit(nogil=True, fastmath=_FAST, **_OPTIONS)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        # Compiling makes a great many objects, and collecting among them only slows it.
        paused = not dispatcher.overloads and gc.isenabled()
        if paused:
            gc.disable()
        try:
            return dispatcher(*arguments)
        except (EOFError, UnpicklingError):  # a cache file was cut short
            dispatcher.recompile()
            return dispatcher(*arguments)
        finally:
            if paused:
                gc.enable()

    return call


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
