"""Functions of a `SequenceModel`'s state and its data that ignore which slot holds what."""

from typing import Any

import jax
import numpy as np

from gazezoo.inference.testing._harness import Measured, named_leaves
from gazezoo.models import SequenceModel, Sequences


def _same(labels: np.ndarray) -> Any:
    return np.triu(labels[:, :, None] == labels[:, None, :], 1)


def _distinct(labels: np.ndarray) -> Any:
    return (~_same(labels).any(1)).sum(-1)


def _pairs(*factors: np.ndarray) -> Any:
    return np.prod(np.broadcast_arrays(*factors), 0).sum((1, 2))


def _of_gaze(data: Sequences, states: Any, gaze: np.ndarray) -> dict[str, Any]:
    phase, state = states.labels.phase[:, np.asarray(data.gaze_step)], states.labels.state
    each, component = np.arange(len(state))[:, None], state * 1000 + states.labels.component
    distance = np.log1p(((gaze[:, :, None] - gaze[:, None]) ** 2).sum(-1))
    centre, log_weight = states.gaze.centres[each, state], states.gaze.log_weights[each, state]
    opens = ~_same(component).any(1)
    stays = (state[:, 1:] == state[:, :-1]) & (np.asarray(data._gaze_timeline.position)[1:] > 0)
    first_of_second = np.append(np.flatnonzero(np.asarray(data._gaze_timeline.position) == 0), -1)[1]
    move = np.where(data._gaze_timeline.is_first, -1, np.roll(state, 1, 1)) * 1000 + state
    found = {
        "states": _distinct(state),
        "components": opens.sum(-1),
        "most components": ((state[:, :, None] == state[:, None]) & opens[:, None]).sum(-1).max(-1),
        "pairs in a state": _pairs(_same(state)),
        "pairs in a component": _pairs(_same(component)),
        "pairs in a state, by distance": _pairs(_same(state), distance),
        "pairs in a component, by distance": _pairs(_same(component), distance),
        "pairs in a state and phase": _pairs(_same(state), _same(phase)),
        "pairs of one move in a phase": _pairs(_same(move), _same(phase)),
        "self-transitions": stays.sum(-1),
        "self-transitions in the first sequence": stays[:, :first_of_second].sum(-1),
        "same start": (state[:, 0] == state[:, first_of_second]) & (phase[:, 0] == phase[:, first_of_second]),
        "state weights": np.exp(log_weight).sum(-1),
        "log state weights": log_weight.sum(-1),
        "state rest": np.exp(states.gaze.log_weights[:, -1]),
        "points": np.arcsinh(gaze).sum((1, 2)),
    }
    if centre.size:
        flat = centre.reshape(len(state), -1)
        found |= {"centres": (flat**2).sum(-1), "sum of centres": flat.sum(-1)}
    if centre.shape == gaze.shape:
        found["centres from points"] = np.log1p(((centre - gaze) ** 2).sum(-1)).sum(-1)
    return found


def _of_words(model: SequenceModel, data: Sequences, states: Any, words: np.ndarray) -> dict[str, Any]:
    topic, step = states.labels.topic, np.asarray(data.phrase_step)
    each, phase = np.arange(len(topic))[:, None], states.labels.phase[:, step]
    context = np.asarray(model.topics.phrase_context(data))[None]
    phrase = np.asarray(data.word_phrase)
    return {
        "topics": _distinct(topic),
        "pairs in a topic": _pairs(_same(topic)),
        "pairs in a topic and word": _pairs(_same(topic[:, phrase]), _same(words)),
        "pairs in a phase and word": _pairs(_same(phase[:, phrase]), _same(words)),
        "pairs in a topic and phase": _pairs(_same(topic), _same(phase)),
        "pairs in a topic, phase and context": _pairs(_same(topic), _same(phase), _same(context)),
        "word 0 by phase": ((words == 0) * phase[:, phrase]).sum(-1),
        "topic weights": np.exp(states.words.log_weights[each, topic]).sum(-1),
        "topic rest": np.exp(states.words.log_weights[:, -1]),
    }


def standard_statistics(model: SequenceModel, data: Sequences, drawn: tuple[Any, Any, Any]) -> Measured:
    """Of a batch of states, with their gaze and their words."""
    states, gaze, words = jax.device_get(drawn)
    phase = states.labels.phase
    found = {
        "pairs in a phase": _pairs(_same(phase)),
        "phase changes": (np.diff(phase) != 0).sum(-1),
        "sum of phases": phase.sum(-1),
    }
    if states.gaze is not None:
        found |= _of_gaze(data, states, np.nan_to_num(gaze.astype(float)))
    if states.words is not None:
        found |= _of_words(model, data, states, words)
        if model.topics.context_topic_concentration is not None:
            at = np.arange(len(phase))[:, None], phase[:, np.asarray(data.phrase_step)], states.labels.topic
            found["phases' topic weights"] = np.exp(states.words.log_phase_weights[at]).sum(-1)
    informative = {
        "state_concentration": "state rest",
        "transition_concentration": "pairs of one move in a phase",
        "component_concentration": "components",
        "topic_concentration": "topic rest",
        "phase_topic_concentration": "pairs in a topic and phase",
        "context_topic_concentration": "pairs in a topic, phase and context",
        "word_concentration": "pairs in a topic and word",
        "state_stickiness": "self-transitions",
        "mean_precision": "centres from points",
    }
    for name, values in states.concentrations.items():
        shape, rate = model.hyperpriors[name]
        found[name] = np.log(values * rate / shape)
        found[f"{name} squared"] = found[name] ** 2
        found[f"{name} by {informative[name]}"] = found[name] * found[informative[name]]
    return {name: np.asarray(values, float) for name, values in found.items()}


def arrays_of_parts(model: SequenceModel, states: Any) -> dict[str, np.ndarray]:
    """Each parameter of a composed model's parts, also as the phases pick from it, and the phases' path."""
    phase, found = states.labels.phase, {}
    each, previous = np.arange(len(phase))[:, None], np.roll(phase, 1, 1)
    for name, values in named_leaves(getattr(states, "parts", {})).items():
        found[name] = values
        # Every function of a state is a valid statistic, so an axis of that size by chance does no harm.
        axes = [axis for axis in range(1, values.ndim) if values.shape[axis] == model.num_phases][:2]
        if axes:
            found[f"{name} in each step's phase"] = np.moveaxis(values, axes[0], 1)[each, phase]
        if len(axes) == 2:
            found[f"{name} in each step's move"] = np.moveaxis(values, axes, (1, 2))[each, previous, phase]
    if found or (states.gaze is None and states.words is None):
        found |= {"each step's phase": phase, "each step's change of phase": phase != previous}
    return found
