"""Functions of a state and its data that ignore which slot holds what."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from gazezoo.inference.testing._pairs import Bench, Pairs, in_batches
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models._errors import InputError

Statistics = Callable[[ChainState, Sequences], Mapping[str, ArrayLike]]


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


def standard_statistics(model: SequenceModel, data: Sequences, pairs: Pairs) -> dict[str, np.ndarray]:
    states, gaze, words = jax.device_get(pairs)
    phase = states.labels.phase
    found = {
        "pairs in a phase": _pairs(_same(phase)),
        "phase changes": (np.diff(phase) != 0).sum(-1),
        "sum of phases": phase.sum(-1),
    }
    if states.gaze is not None:
        found |= _of_gaze(data, states, gaze.astype(float))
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
    }
    for name, values in states.concentrations.items():
        shape, rate = model.hyperpriors[name]
        found[name] = np.log(values * rate / shape)
        found[f"{name} squared"] = found[name] ** 2
        found[f"{name} by {informative[name]}"] = found[name] * found[informative[name]]
    return {name: np.asarray(values, float) for name, values in found.items()}


def measurer(bench: Bench, extra: Statistics | None) -> Callable[[Pairs], dict[str, np.ndarray]]:
    """The standard statistics of each pair, and the user's."""

    def own(pair: Pairs) -> dict[str, Any]:
        found = {} if extra is None else extra(pair.states, bench.data(pair))
        if not isinstance(found, Mapping) or any(np.ndim(value) for value in found.values()):
            raise InputError("statistics(state, data) must return a dict of single numbers.")
        return {name: jnp.asarray(value, float) for name, value in found.items()}

    of_each = in_batches(own)
    return lambda pairs: (
        standard_statistics(bench.model, bench.like, pairs) | (of_each(pairs) if extra else {})
    )


def difference(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """One within rounding is none."""
    return np.where(np.isclose(new, old, 1e-5, 1e-5), 0, new - old)
