"""`jax.jit`, with the options under which our large programs compile fastest and repeat their draws."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

import jax

_P = ParamSpec("_P")
_R = TypeVar("_R")
_WANTED = {
    # Where XLA still has its older emitters, they compile a sweep's thousand kernels in half the time.
    "xla_cpu_use_fusion_emitters": False,
    # What it lifts out of a loop is a kernel of its own, and would otherwise be part of another.
    "xla_disable_hlo_passes": "while-loop-invariant-code-motion",
    "xla_cpu_prefer_vector_width": 512,  # Where a processor has such vectors. The default is 256 bits.
}
# Left alone, a GPU adds scattered floats in any order, and picks kernels by their timing. Two runs of one
# seed would then round differently.
_WANTED_ON_A_GPU = {
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_autotune_level": 0,
    # The first searches for minutes through a sweep's sums, and the second fails on some sizes of data.
    "xla_disable_hlo_passes": "triton-softmax-rewriter,scan-rewriter-triton",
}


@cache
def options(platform: str) -> dict[str, Any]:
    """Return those for this platform that this version of XLA knows."""
    known = {}
    for name, value in (_WANTED_ON_A_GPU if platform == "gpu" else _WANTED).items():
        try:
            jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
        except jax.errors.JaxRuntimeError:
            continue
        known[name] = value
    return known


def _is_outermost(arguments: Any) -> bool:
    """Only the outermost `jit` may have options. Inside another, even a constant is traced."""
    probed = jax.lax.stop_gradient(jax.lax.iota("int32", 1))
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((probed, arguments)))


def outermost(function: Callable[_P, _R], *static: str, hasty: bool = False) -> Callable[_P, _R]:
    """Return the function under a `jit` with our options. No other transformation may wrap it.

    On a CPU a `hasty` one compiles in half the time and runs several times slower, which suits little work.
    """

    @cache
    def jitted() -> Callable[..., Any]:
        is_hasty = hasty and jax.default_backend() == "cpu"
        chosen = options(jax.default_backend()) | ({"xla_backend_optimization_level": 0} if is_hasty else {})
        return jax.jit(function, static_argnames=static, compiler_options=chosen)

    return lambda *args, **kwargs: cast(_R, jitted()(*args, **kwargs))


def compiled(*static: str, hasty: bool = False) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """A decorator. The function's `inner` is the plain `jit`, for lowering and inspection."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        inner, outer = jax.jit(function, static_argnames=static), outermost(function, *static, hasty=hasty)

        @wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return cast(_R, (outer if _is_outermost((args, kwargs)) else inner)(*args, **kwargs))

        call.inner = inner  # type: ignore[attr-defined]
        return call

    return decorate


def traced_once(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The function under a plain `jit`, for a helper that a sweep calls many times with few shapes."""
    return cast(Callable[_P, _R], jax.jit(function))


def in_this_scope(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For another thread, which would not inherit JAX's scoped settings."""
    wide, device = bool(jax.enable_x64.value), jax.default_device.value

    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with jax.enable_x64(wide), jax.default_device(device):
            return function(*args, **kwargs)

    return call


@contextmanager
def full_precision() -> Iterator[None]:
    """A scope or a decorator. Left alone, a GPU or TPU rounds float32 factors to three digits or fewer."""
    with jax.default_matmul_precision("highest"):
        yield
