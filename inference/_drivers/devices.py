"""What a process may run on: its cores, and the devices that have float64."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax


def num_cores() -> int:
    """Those that this process may use, which under a scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def float64_devices() -> list[Any]:
    """This process's devices. A TPU has no float64 arithmetic, so its host's processor stands in."""
    return list(jax.local_devices(backend="cpu" if jax.default_backend() == "tpu" else None))


@contextmanager
def in_float64() -> Iterator[None]:
    """Enter this outside the outermost `jit`. It holds for one thread, and changes no global setting."""
    device = float64_devices()[0] if jax.default_backend() == "tpu" else jax.default_device.value
    with jax.enable_x64(True), jax.default_device(device):
        yield
