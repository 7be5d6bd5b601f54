"""Many independent draws of (state, data) from the phase model's prior, in plain NumPy.

This shares no arithmetic with the library: rows are Polya urns, and Gaussians come from SciPy.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp
from scipy.stats import invwishart

from gazezoo.models import ChainState, Labels, PhaseHMM, SharedStates, SharedTopics

ATOMS = 50  # Sticks beyond these weigh about exp(-50 / concentration).
# The published concentrations give nearly trivial draws.
SETTINGS = {
    "phase_concentration": 0.7,
    "phase_stickiness": 0.5,
    "anchor_ends": False,
    "state_concentration": 0.6,
    "transition_concentration": 1.5,
    "component_concentration": 0.5,
    "state_stickiness": 0.7,
    "centre_mean": 0.3,
    "centre_covariance": 1.5,
    "component_scale": 1.5,
    "degrees_of_freedom": 4,
    "mean_precision": 0.5,
    "topic_concentration": 0.5,
    "phase_topic_concentration": 1.2,
    "context_topic_concentration": 0.8,
    "word_concentration": 0.5,
    "learn": (),
}
CONCENTRATIONS = [name for name in SETTINGS if "concentration" in name and name != "phase_concentration"]


def small_model(data, **changes):
    return PhaseHMM.for_data(data, 2, **SETTINGS | changes)


def priors_around_settings(*names):
    return {name: (6, 6 / SETTINGS[name]) for name in names}


def _choose(rng, weights):
    running = weights.cumsum(-1)
    return (running < rng.random((len(weights), 1)) * running[:, -1:]).sum(-1)


def _log_dirichlet(rng, shapes):
    shapes = np.maximum(shapes, 1e-30)
    draws = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes
    return draws - logsumexp(draws, -1, keepdims=True)


def _log_sticks(rng, concentration, shape, finite):
    concentration = concentration.reshape(-1, *[1] * (len(shape) - 1))
    if finite:
        return _log_dirichlet(rng, np.broadcast_to(concentration / shape[-1], shape))
    log_kept = np.log(rng.random(shape)) / concentration
    return log_kept.cumsum(-1) - log_kept + np.log(-np.expm1(log_kept))


def _urn(rng, base, rows, earlier_rows, earlier_labels):
    """Draw from base weights plus the labels drawn before in the same row."""
    weights = base.copy()
    for other, label in zip(earlier_rows, earlier_labels, strict=True):
        weights[np.arange(len(base)), label] += other == rows
    return _choose(rng, weights)


def _slots(rng, atom, capacity, finite):
    """Put the atoms that are in use into slots, at random. Returns each label's slot."""
    if finite:
        return atom
    first = (atom[:, :, None] == atom[:, None, :]).argmax(-1)
    return np.take_along_axis(rng.random((len(atom), capacity)).argsort(-1), first, -1)


def _lumped(log_weights, atom, slot, capacity, finite):
    """The weights of the atoms in use, in their slots, and then the rest."""
    if finite:
        return np.pad(log_weights, [(0, 0), (0, 1)], constant_values=-np.inf)
    each = np.arange(len(atom))[:, None]
    lumped, unused = np.full((len(atom), capacity + 1), -np.inf), log_weights.copy()
    lumped[each, slot], unused[each, atom] = log_weights[each, atom], -np.inf
    lumped[:, -1] = logsumexp(unused, -1)
    return lumped


def concentration(model, learned, name, size):
    (own,) = (getattr(stream, name) for stream in model.streams.values() if hasattr(stream, name))
    return np.asarray(learned[name], float) if name in learned else np.full(size, own)


def _draw_phases(rng, model, data, size):
    rows, phases, count = [], [], model.num_phases
    for position in np.asarray(data.timeline.position):
        row = phases[-1] if position else np.full(size, -1)
        base = model.phases.phase_concentration + model.phases.phase_stickiness * (
            row[:, None] == np.arange(count)
        )
        phases.append(_urn(rng, base, row, rows, phases))
        rows.append(row)
    return np.stack(phases, 1)


def _draw_states(rng, model, data, phase, value, capacity, finite):
    size, each = len(phase), np.arange(len(phase))
    atoms, parts = (capacity.states, capacity.components) if finite else (ATOMS, ATOMS)
    log_weights = _log_sticks(rng, value("state_concentration"), (size, atoms), finite)
    rows, states, components, last = [], [], [], None
    for step in np.asarray(data.channel("gaze").step):
        sequence = int(data.timeline.sequence[step])
        group, source = int(data.group[sequence]), states[-1] if sequence == last else np.full(size, -1)
        base = value("transition_concentration")[:, None] * np.exp(log_weights)
        base += float(model.streams["gaze"].state_stickiness[group]) * (source[:, None] == np.arange(atoms))
        row = (group * 10 + phase[:, step]) * 1000 + source
        state = _urn(rng, base, row, rows, states)
        # In the infinite model a new component gets a number that no earlier step can have used.
        new = np.full(parts, 1 / parts) if finite else np.arange(parts) == len(states)
        components.append(
            _urn(rng, value("component_concentration")[:, None] * new, state, states, components)
        )
        states.append(state)
        rows.append(row)
        last = sequence
    atom = np.stack(states, 1)
    state, component = _slots(rng, atom, capacity.states, finite), np.stack(components, 1)
    if not finite:
        component = rng.random((size, capacity.components)).argsort(-1)[each[:, None], component]
    prior = (
        np.asarray(x, float)
        for x in (
            model.streams["gaze"].emissions.centre_mean,
            model.streams["gaze"].emissions.centre_covariance,
        )
    )
    centres = rng.multivariate_normal(*prior, (size, capacity.states))
    weights = _lumped(log_weights, atom, state, capacity.states, finite)
    return state, component, SharedStates(jnp.asarray(weights), jnp.asarray(centres), capacity.components)


def _draw_topics(rng, model, data, phase, value, capacity, finite):
    size, each = len(phase), np.arange(len(phase))
    log_weights = _log_sticks(
        rng, value("topic_concentration"), (size, capacity.topics if finite else ATOMS), finite
    )
    shapes = value("phase_topic_concentration")[:, None] * np.exp(log_weights)
    by_phase = _log_dirichlet(rng, np.repeat(shapes[:, None], model.num_phases, 1))
    rows, topics = [], []
    for index, step in enumerate(np.asarray(data.channel("words").step)):
        if model.streams["words"].context_topic_concentration is None:
            row, base = phase[:, step], shapes
        else:
            own = data.channel("words").context
            context = data.context[data.timeline.sequence[step]] if own is None else own[index]
            row = int(context) * 10 + phase[:, step]
            base = value("context_topic_concentration")[:, None] * np.exp(by_phase[each, phase[:, step]])
        topics.append(_urn(rng, base, row, rows, topics))
        rows.append(row)
    atom = np.stack(topics, 1)
    topic = _slots(rng, atom, capacity.topics, finite)
    top, *phases = (
        _lumped(w, atom, topic, capacity.topics, finite) for w in (log_weights, *by_phase.swapaxes(0, 1))
    )
    return topic, SharedTopics(jnp.asarray(top), jnp.asarray(np.stack(phases, 1)))


def draw_observations(rng, model, data, states):
    """Gaze and words for each of a batch of chain states."""
    labels = jax.device_get(states.labels)
    size, each = len(labels.phase), np.arange(len(labels.phase))[:, None]
    values, words = {}, []
    if "gaze" in model.streams:
        family, shape = model.streams["gaze"].emissions, (size, *data.gaze.shape)
        scale = np.asarray(family.component_scale, float)
        covariance = invwishart(family.degrees_of_freedom, scale).rvs(shape[:2], rng).reshape(*shape, -1)
        pair = labels.state * 1000 + labels.component
        first = (pair[:, :, None] == pair[:, None, :]).argmax(-1)
        factor = np.linalg.cholesky(covariance)[each, first]
        noise = rng.normal(size=shape)[each, first] / family.mean_precision**0.5 + rng.normal(size=shape)
        values["gaze"] = (
            np.asarray(states.gaze.centres)[each, labels.state] + (factor @ noise[..., None])[..., 0]
        )
    if "words" in model.streams:
        base = np.outer(concentration(model, states.concentrations, "word_concentration", size), np.ones(3))
        topics = [labels.topic[:, phrase] for phrase in np.asarray(data.channel("words").word_item)]
        for index, topic in enumerate(topics):
            words.append(_urn(rng, base, topic, topics[:index], words))
        values["words"] = np.array(words, np.int32).T
    return {name: jnp.asarray(own) for name, own in values.items()}


def draw_prior(rng, model, data, size, capacity, finite=False):
    """A batch of chain states, with their gaze and words."""
    learned = {name: rng.gamma(shape, 1 / rate, size) for name, (shape, rate) in model.hyperpriors.items()}

    def value(name):
        return concentration(model, learned, name, size)

    phase = _draw_phases(rng, model, data, size)
    labels, parts = {"phase": phase}, {}
    given = rng, model, data, phase, value, capacity, finite
    if "gaze" in model.streams:
        labels["state"], labels["component"], parts["gaze"] = _draw_states(*given)
    if "words" in model.streams:
        labels["topic"], parts["words"] = _draw_topics(*given)
    labels = Labels({name: jnp.asarray(own, jnp.int32) for name, own in labels.items()})
    states = ChainState(labels, parts, {name: jnp.asarray(x) for name, x in learned.items()}, finite)
    return states, draw_observations(rng, model, data, states)


def urn_prior(model, data, capacity, finite=False):
    """The options that make the testing kit use these draws."""
    capacity = model.capacity(capacity)
    return {
        "capacity": capacity,
        "prior": lambda rng, size: draw_prior(rng, model, data, size, capacity, finite),
    }
