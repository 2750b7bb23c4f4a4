from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from threading import Event

import pytest
from threadpoolctl import ThreadpoolController

import gmle_ppl as gp
from gmle_ppl.solvers import threads


@pytest.fixture
def blas_threads():
    """Give BLAS three threads, and return a function that counts them."""
    import_module("scipy.linalg")  # It brings a BLAS of its own.
    threads._blas.cache_clear()
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.lib_controllers:
        pytest.skip("this BLAS cannot be limited")
    # A thread that has ended lays no claim to the limit.
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(blas.limit, limits=3).result()
    # Some libraries are built without threads.
    threaded = [library for library in blas.lib_controllers if library.num_threads == 3]
    yield lambda: {library.num_threads for library in threaded}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


def test_the_limit_is_restored_when_the_first_block_to_start_is_the_first_to_end(blas_threads):
    started, finish = Event(), Event()

    def second():
        with threads.one_blas_thread():
            started.set()
            finish.wait()

    with ThreadPoolExecutor(1) as pool:
        with threads.one_blas_thread():
            pool.submit(second)
            started.wait()
            with threads.one_blas_thread():
                pass
            inside = blas_threads()
        finish.set()
    assert (inside, blas_threads()) == ({1}, {3})


def test_fits_on_several_threads_leave_the_limit_as_it_was(blas_threads):
    samples = [gp.Strata([1, 0, 2, x], [2, 0, 5, 8]) for x in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(gp.fit_gmle, samples))
    assert blas_threads() == {3}
