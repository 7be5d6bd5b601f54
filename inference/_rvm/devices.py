"""Where the fits that need float64 run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax


def float64_devices() -> list[Any]:
    """This process's devices. A TPU has no float64 arithmetic, so its host's processor stands in."""
    if jax.default_backend() == "tpu":
        return list(jax.local_devices(backend="cpu"))
    return list(jax.local_devices())


@contextmanager
def in_float64() -> Iterator[None]:
    """Enter this outside the outermost `jit`. It holds for one thread, and changes no global setting."""
    device = float64_devices()[0] if jax.default_backend() == "tpu" else jax.default_device.value
    with jax.enable_x64(True), jax.default_device(device):
        yield
