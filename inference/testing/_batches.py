"""A function of one chain, applied to thousands. A batch is a pytree with a leading axis, or `Apart`."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray, UInt32

from gazezoo.inference._drivers.code_memory import make_room_to_compile
from gazezoo.models._base.compile import compiled
from gazezoo.models._chains.lane_scan import has_accelerator

_BATCH = 200


class Apart(list[Any]):
    """One value for each chain, as a function gave it. They may be any objects, of any shapes."""


def size_of(batch: Any) -> int:
    return len(jax.tree.leaves(batch)[0])


def raw_keys(rng: np.random.Generator, size: int) -> UInt32[np.ndarray, "size 2"]:
    return rng.integers(2**32, size=(size, 2), dtype=np.uint32)


def typed(key: UInt32[ArrayLike, " 2"]) -> PRNGKeyArray:
    wrapped: PRNGKeyArray = jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")
    return wrapped


def joined(batches: Sequence[Any], size: int | None = None) -> Any:
    """The first `size` chains of these batches."""

    def join(*parts: Any) -> Any:
        are_keys = jnp.issubdtype(parts[0].dtype, jax.dtypes.prng_key)  # NumPy cannot hold those.
        return (jnp if are_keys else np).concatenate(parts)[:size]

    return jax.tree.map(join, *batches)


def stacked(batch: Any) -> Any:
    return jax.tree.map(lambda *each: np.stack(each), *batch) if isinstance(batch, Apart) else batch


def in_batches(function: Callable[..., Any], *shared: Any, in_turn: bool = False) -> Callable[..., Any]:
    """Map over a leading axis of any length, with one compilation. The results are on the host.

    The function gets the `shared` arguments first. They are traced, so JAX's cache serves other values too.
    With `in_turn` the compiled code takes one chain at a time, so that no `vmap` is needed. A CPU always does
    so: under `vmap` a sweep takes twice as long to compile, and every chain waits for the longest loop.
    """
    make_room_to_compile()
    in_turn |= not has_accelerator()

    @compiled()
    def mapped(shared: tuple[Any, ...], *arguments: Any) -> Any:
        own = partial(function, *shared)
        return jax.lax.map(lambda one: own(*one), arguments) if in_turn else jax.vmap(own)(*arguments)

    def call(*arguments: Any) -> Any:
        arguments = jax.device_get(arguments)
        size = size_of(arguments)
        batches = (itemgetter(np.arange(at, at + _BATCH) % size) for at in range(0, size, _BATCH))
        return joined([mapped(shared, *jax.tree.map(batch, arguments)) for batch in batches], size)

    return call


def _can_compile(function: Callable[..., Any], batches: Sequence[Any]) -> bool:
    try:
        first = jax.tree.map(itemgetter(0), [stacked(batch) for batch in batches])
        # Compiling would freeze what NumPy's or Python's generators give. Two traces then differ.
        return len({jax.jit(lambda *one: function(*one)).lower(*first).as_text() for _ in range(2)}) == 1
    except Exception:  # An error of the function's own comes again when it is called on values.
        return False


def _apart(batch: Any, size: int) -> Sequence[Any]:
    if isinstance(batch, Apart):
        return batch
    leaves, structure = jax.tree.flatten(batch)
    rows = jax.device_put([[leaf[index] for leaf in leaves] for index in range(size)])
    return [jax.tree.unflatten(structure, row) for row in rows]


def compiled_if_possible(function: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    """`in_batches` for any Python function that returns a tuple. What JAX cannot trace runs in a loop."""
    fast = in_batches(function, in_turn=True)
    verdicts: dict[Any, bool] = {}

    def call(*batches: Any) -> tuple[Any, ...]:
        # Values that are apart may have taken other shapes since the last call.
        if (kind := jax.tree.structure(batches)) not in verdicts or any(type(b) is Apart for b in batches):
            verdicts[kind] = verdicts.get(kind, True) and _can_compile(function, batches)
        if verdicts[kind]:
            return tuple(fast(*map(stacked, batches)))
        results = map(function, *(_apart(batch, size_of(batches)) for batch in batches))
        return tuple(map(Apart, zip(*results, strict=True)))

    return call
