"""Matrix products that keep every digit of their type."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def full_precision() -> Iterator[None]:
    """A scope or a decorator. Left alone, a GPU or TPU rounds float32 factors to three digits or fewer."""
    with jax.default_matmul_precision("highest"):
        yield
