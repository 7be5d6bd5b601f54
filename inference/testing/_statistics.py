"""Functions of a `SequenceModel`'s state and its data that ignore which slot holds what."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from gazezoo.inference.testing._harness import Measured, named_leaves
from gazezoo.models import ChainState, FiniteStates, SequenceModel, Sequences
from gazezoo.models.toolkit.clustering import pairs, same


def standard_statistics(
    model: SequenceModel, data: Sequences, states: ChainState, values: Mapping[str, Any]
) -> Measured:
    """Return those of the phases and of each stream, for a batch of states with the streams' values."""
    (states, values), phase = jax.device_get((states, values)), np.asarray(states.labels.phase)
    found = {
        "pairs in a phase": pairs(same(phase)),
        "phase changes": (np.diff(phase) != 0).sum(-1),
        "sum of phases": phase.sum(-1),
    }
    for name, stream in model.streams.items():
        own = stream.summary_statistics(states.of(stream), values[name], data)
        for key in (key for key in stream.hyperpriors if stream.qualify(key) in states.concentrations):
            (shape, rate), telling = stream.hyperpriors[key], own.get(key)
            log = np.log(states.concentrations[stream.qualify(key)] * rate / shape)
            own |= {key: log, f"{key} squared": log**2}
            own |= {f"{key} by {telling}": log * own[telling]} if telling else {}
        found |= {stream.qualify(key): x for key, x in own.items() if not isinstance(x, str)}
    return {name: np.asarray(x, float) for name, x in found.items()}


def arrays_of_parts(model: SequenceModel, states: Any) -> dict[str, np.ndarray]:
    """Return each parameter of the parts whose slots are fixed, also as labels pick from it, and those."""
    plain = {name: kept for name, kept in states.parts.items() if not model.parts[name].levels()}
    is_shown = plain or not model.levels()
    found = _picked(plain, states.labels.phase, model.num_phases, "phase") if is_shown else {}
    for name, x in ((name, x) for name, x in model.streams.items() if isinstance(x, FiniteStates)):
        kept, noun = {name: states.parts.get(name, {})}, x.label("state")
        found |= _picked(kept, states.labels[noun], x.num_states, noun)
    return found


def _picked(parts: dict[str, Any], labels: np.ndarray, size: int, noun: str) -> dict[str, np.ndarray]:
    each, previous, found = np.arange(len(labels))[:, None], np.roll(labels, 1, 1), {}
    for name, values in named_leaves(parts).items():
        found[name] = values
        # Every function of a state is a valid statistic, so an axis of that size by chance does no harm.
        axes = [axis for axis in range(1, values.ndim) if values.shape[axis] == size][:2]
        if axes:
            found[f"{name} in each step's {noun}"] = np.moveaxis(values, axes[0], 1)[each, labels]
        if len(axes) == 2:
            found[f"{name} in each step's move"] = np.moveaxis(values, axes, (1, 2))[each, previous, labels]
    return found | {f"each step's {noun}": labels, f"each step's change of {noun}": labels != previous}
