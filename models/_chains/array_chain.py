"""A user's plain arrays, checked, and laid out as the filter and the path sampler take them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gazezoo.models import InputError
from gazezoo.models._chains.timeline import Timeline
from gazezoo.models.toolkit.checks import is_traced


class ArrayChain(NamedTuple):
    """A batch of padded sequences, end to end. Each step of padding is a sequence of its own."""

    timeline: Timeline
    log_evidence: Float[Array, "cells k"]
    """A first step's includes any initial weights of its sequence's own. Padding's may be anything."""
    log_transitions: Float[Array, "regimes k+1 k"]
    """Row 0 is the start."""
    regime: Int[Array, " cells"]
    """Which matrix leads into each step."""
    is_real: Bool[Array, "sequences steps"]

    @classmethod
    def of(
        cls, log_initial: Array, log_transitions: Array, log_evidence: Array, lengths: Array | None
    ) -> "ArrayChain":
        """From what `checked` returns."""
        steps, size = log_evidence.shape[-2:]
        log_evidence = log_evidence.reshape(-1, steps, size)
        sequence, step = jnp.indices(log_evidence.shape[:2], jnp.int32)
        is_real = step < (steps if lengths is None else lengths.reshape(-1, 1))
        if log_initial.ndim == 2:
            log_evidence, log_initial = log_evidence.at[:, 0].add(log_initial), jnp.zeros(size)

        matrices = jnp.array(log_transitions if steps > 1 else jnp.zeros((size, size)), ndmin=4)
        owners, times = matrices.shape[:2]
        shared = [axis for axis, count in enumerate((owners, times)) if count == 1]
        matrices = jnp.where(is_real[:, 1:].any(shared, keepdims=True)[..., None, None], matrices, 0)
        start = jnp.broadcast_to(log_initial, (owners * times, 1, size))
        table = jnp.concatenate([start, matrices.reshape(-1, size, size)], 1)
        regime = jnp.minimum(sequence, owners - 1) * times + jnp.clip(step - 1, 0, times - 1)

        lanes, cell = (sequence * steps + step).T, step * len(step) + sequence
        timeline = Timeline(sequence.ravel(), jnp.where(is_real, step, 0).ravel(), lanes, cell.ravel())
        return cls(timeline, log_evidence.reshape(-1, size), table, regime.ravel(), is_real)

    def matrix(self, regime: Int[Array, ""]) -> Float[Array, "k+1 k"]:
        return self.log_transitions[0 if len(self.log_transitions) == 1 else regime]

    def by_sequence(self, values: Array, padding: int) -> Array:
        values = values.reshape(*self.is_real.shape, *values.shape[1:])
        return jnp.where(jnp.expand_dims(self.is_real, range(2, values.ndim)), values, padding)


def _array(name: str, value: Any) -> Array:
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be one array of numbers. Pad sequences to the longest, and give their lengths."
        ) from error
    if jnp.iscomplexobj(array) or array.dtype == bool:
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _log_weights(name: str, value: Any, shapes: list[tuple[int, ...]], given: tuple[int, ...]) -> Array:
    array = _array(name, value)
    if array.shape not in shapes:
        raise InputError(
            f"{name} has the shape {array.shape}. With log_evidence of shape {given}, it must have "
            f"{' or '.join(map(str, dict.fromkeys(shapes)))}."
        )
    if array.size and not is_traced(array):
        rows = np.asarray(array).reshape(-1, given[-1])[: given[-1]]
        if (rows >= 0).all() and (abs(rows.sum(1) - 1) < 1e-4).all():
            raise InputError(f"{name} holds probabilities, which sum to 1. Give their logs.")
    return array.astype(float)


def checked(
    log_initial: Any, log_transitions: Any, log_evidence: Any, lengths: Any
) -> tuple[Array, Array, Array, Array | None]:
    """As arrays whose shapes fit each other. Values are checked only where they are not traced."""
    log_evidence = _array("log_evidence", log_evidence).astype(float)
    if log_evidence.ndim not in (2, 3) or not log_evidence.size:
        raise InputError(
            f"log_evidence has the shape {log_evidence.shape}. It must be (steps, states) or "
            "(sequences, steps, states), with at least one of each."
        )
    *batch, steps, size = shape = log_evidence.shape
    log_initial = _log_weights("log_initial", log_initial, [(size,), (*batch, size)], shape)
    leading = [(), (steps - 1,), *([(*batch, steps - 1), (*batch, 1)] if batch else [])]
    shapes = [(*axes, size, size) for axes in leading]
    log_transitions = _log_weights("log_transitions", log_transitions, shapes, shape)
    if lengths is not None:
        lengths = _array("lengths", lengths)
        if lengths.shape != tuple(batch) or not jnp.issubdtype(lengths.dtype, jnp.integer):
            raise InputError(
                f"lengths must have a whole number for each sequence, in the shape {tuple(batch)}, "
                f"not {lengths.dtype} in the shape {lengths.shape}."
            )
        if (
            not is_traced(lengths)
            and not 0 <= np.asarray(lengths).min() <= np.asarray(lengths).max() <= steps
        ):
            raise InputError(f"lengths must lie between 0 and the {steps} steps of log_evidence.")
    return log_initial, log_transitions, log_evidence, lengths
