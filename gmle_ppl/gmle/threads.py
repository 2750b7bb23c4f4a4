"""Keep BLAS on one thread: these matrices are small, and waking more threads costs more."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS for the length of a ``with`` block."""
    return _controller().limit(limits=1, user_api="blas")
