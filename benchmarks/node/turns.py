"""Parts share the machine, except while one of them is being timed."""

import fcntl
import os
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
