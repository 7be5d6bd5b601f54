"""`jax.jit`, with the options under which a CPU compiles our large programs fastest."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

import jax

_P = ParamSpec("_P")
_R = TypeVar("_R")
# A sweep has about a thousand small kernels, and XLA's newer emitters take twice as long over each.
_WANTED = {"xla_cpu_use_fusion_emitters": False}
# Autotuning picks kernels by their timing, so that two processes could round differently.
_WANTED_ON_A_GPU = {"xla_gpu_autotune_level": 0}
_ahead: ContextVar[Callable[[jax.stages.Lowered], None] | None] = ContextVar("ahead", default=None)


@cache
def options() -> dict[str, Any]:
    """Those that this version of XLA knows."""
    known = {}
    for name, value in (_WANTED | (_WANTED_ON_A_GPU if jax.default_backend() == "gpu" else {})).items():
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


def compiled(*static: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """A decorator. The function's `inner` is the plain `jit`, for lowering and inspection."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        inner = jax.jit(function, static_argnames=static)
        outer = cache(lambda: jax.jit(function, static_argnames=static, compiler_options=options()))

        @wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            result: _R
            if not _is_outermost((args, kwargs)):
                result = inner(*args, **kwargs)
            elif (submit := _ahead.get()) is None:
                result = outer()(*args, **kwargs)
            else:
                traced = outer().trace(*args, **kwargs)
                submit(traced.lower())
                result = traced.out_info
            return result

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


def compile_ahead(work: Callable[[], Any]) -> None:
    """Compile side by side, and do not run, every `compiled` function that `work` calls.

    They return shapes in place of arrays. Most stages of one compilation can use only one core.
    """
    with ThreadPoolExecutor() as pool:
        jobs, context = [], copy_context()
        context.run(_ahead.set, lambda lowered: jobs.append(pool.submit(in_this_scope(lowered.compile))))
        context.run(work)
        for job in jobs:
            job.result()


@contextmanager
def full_precision() -> Iterator[None]:
    """A scope or a decorator. Left alone, a GPU or TPU rounds float32 factors to three digits or fewer."""
    with jax.default_matmul_precision("highest"):
        yield
