"""The forms that some computations take on an NVIDIA GPU. Each equals its plain form up to rounding."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import TypeVar

import jax
from jax import lax

from gazezoo.models._checks import require_choice

_R = TypeVar("_R")
_DEFAULT = "plain"


def is_present() -> bool:
    return jax.default_backend() == "gpu"


def forms() -> str:
    """Which forms to use on a GPU: "plain", "xla" for those in JAX's own operations, or "pallas" for all."""
    chosen = os.environ.get("GAZEZOO_GPU_FORMS") or _DEFAULT
    require_choice("value of GAZEZOO_GPU_FORMS", chosen, ("plain", "xla", "pallas"))
    return chosen if is_present() else "plain"


def either(gpu: Callable[[], _R], plain: Callable[[], _R]) -> _R:
    """Whichever suits the device that the program is compiled for. Without a GPU, only `plain` is traced."""
    if forms() == "plain":
        return plain()
    result: _R = lax.platform_dependent(cuda=gpu, default=plain)
    return result


def can_fuse() -> bool:
    """Whether our Pallas kernels may run. They need the Triton backend, which JAX means to remove."""
    device = jax.local_devices()[0]
    return (
        forms() == "pallas"
        and device.device_kind.startswith("NVIDIA")
        and float(device.compute_capability) >= 8
        and find_spec("jax.experimental.pallas.triton") is not None
    )
