"""Threads: our own for whole tasks, and none of BLAS's, which slow small products several times."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

_MOST_USEFUL = 4  # threads, for tasks that spend part of their time in Python


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_thread() -> Any:
    """Return a context in which BLAS uses one thread."""
    return _controller().limit(limits=1, user_api="blas")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def finish_lazy_imports() -> None:
    """Load JAX now, if ArviZ has left it to load on first use.

    SciPy looks into it whenever it is listed, and a second thread would find it half loaded.
    """
    getattr(sys.modules.get("jax"), "Array", None)


def in_threads[T](task: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
    """Map a function in threads. Each task that draws needs its own generator, to be repeatable."""
    finish_lazy_imports()
    pool = ThreadPoolExecutor(min(cores(), _MOST_USEFUL))
    try:
        yield from pool.map(task, *arguments)
    finally:
        pool.shutdown(cancel_futures=True)
