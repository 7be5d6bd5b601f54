"""Parts share the machine, except while one of them is being timed."""

import fcntl
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache


@cache
def _lock():
    return os.open(os.environ["GAZEZOO_TURNS"], os.O_CREAT | os.O_RDWR)


def join():
    fcntl.flock(_lock(), fcntl.LOCK_SH)


@contextmanager
def alone():
    """Wait until every other part has ended or is waiting too."""
    fcntl.flock(_lock(), fcntl.LOCK_UN)
    fcntl.flock(_lock(), fcntl.LOCK_EX)
    yield
    join()


def in_new_processes(function, arguments, at_once):
    """Each call's result. The caller must not have used JAX, since that would hold a TPU."""
    at_once = min(at_once, int(os.environ["GAZEZOO_PROCESSES"]))
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(function, arguments))
