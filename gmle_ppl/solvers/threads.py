"""Keep BLAS on one thread: these matrices are small, and waking more threads costs more."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_LOCK = Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS for the length of a ``with`` block, which may be nested or run on many threads."""
    # The limit is often shared by the whole process. A block that finds it at 1 must leave it
    # alone, or it would put that 1 back after the block that set it has restored the original.
    with _LOCK:
        busy = [blas.filepath for blas in _blas().lib_controllers if blas.num_threads != 1]
        return _blas().select(filepath=busy).limit(limits=1) if busy else nullcontext()
