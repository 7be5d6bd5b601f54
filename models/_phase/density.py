"""The collapsed joint density, which every move leaves invariant, one variable at a time."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.stats import gamma
from jaxtyping import Array, Float

from gazezoo.models._dirichlet import log_dirichlet, log_weights_prior
from gazezoo.models._phase.assembly import Assembly
from gazezoo.models._phase.emissions import component_statistics, log_marginals
from gazezoo.models._phase.variables import ChainState, SharedStates, SharedTopics, forget_empty_slots
from gazezoo.models._sequences import Sequences

Term = Callable[[], Float[Array, ""]]
WEIGHTS = "log_state_weights", "log_topic_weights", "log_phase_topic_weights"


def _of_gaze(model: Assembly, state: ChainState, gaze: SharedStates, data: Sequences) -> dict[str, Term]:
    states, family, labels = model.states, model.emissions, state.labels

    def of_states() -> Array:
        counts = states.counts(labels.phase, labels.state, data, model.num_phases, gaze.max_states)
        return states.urns(counts, gaze.log_weights).log_probability()

    def of_centres() -> Array:
        occupied = gaze.component_sizes(labels, data).any(-1)
        return jnp.where(occupied, jax.vmap(family._log_centre_prior)(gaze.centres), 0).sum()

    def of_points() -> Array:
        statistics = component_statistics(family, data, labels.state, labels.component, gaze.grid)
        fits = log_marginals(family, statistics, gaze.centres)
        return jnp.where(gaze.component_sizes(labels, data) > 0, fits, 0).sum()

    terms: dict[str, Term] = {}
    if (concentration := states.state_concentration) is not None:
        if states.num_states is None:
            terms["log_state_weights"] = lambda: log_weights_prior(
                gaze.log_weights, concentration, state.finite
            )
        terms["state"] = of_states
    if states.component_concentration is not None:
        terms["component"] = lambda: states.log_partition(gaze.component_sizes(labels, data), state.finite)
    if gaze.centres.size:
        terms["centres"] = of_centres
    return terms | {"gaze": of_points}


def _of_words(model: Assembly, state: ChainState, words: SharedTopics, data: Sequences) -> dict[str, Term]:
    topics, labels, size = model.topics, state.labels, words.max_topics

    def of_topics() -> Array:
        counts = topics.counts(labels, data, model.num_phases, size)
        total = topics.urns(counts, words).log_probability()
        if topics.context_topic_concentration is None:
            return total
        return total + jnp.where(counts[-1] > 0, counts[-1] * topics.by_phase(words)[:, :-1], 0).sum()

    terms: dict[str, Term] = {
        "log_topic_weights": lambda: log_weights_prior(
            words.log_weights, topics.topic_concentration, state.finite
        )
    }
    if topics.context_topic_concentration is not None and topics.phase_topic_concentration is not None:
        shapes = jnp.exp(words.log_weights) * topics.phase_topic_concentration
        terms["log_phase_topic_weights"] = lambda: log_dirichlet(words.log_phase_weights, shapes)
    return terms | {
        "topic": of_topics,
        "words": lambda: topics.word_urns(topics.word_counts(labels, data, size), data).log_probability(),
    }


def terms(model: Assembly, state: ChainState, data: Sequences) -> dict[str, Term]:
    """Each variable that the model has, in the order of drawing, with its density given the earlier ones."""
    found: dict[str, Term] = {}

    def given_phases(name: str) -> Term:
        return partial(
            model._parts[name]._log_probability, state.parts.get(name, {}), state.labels.phase, data
        )

    for name, part in model._parts.items():
        for key, prior in part._free().items():
            found[f"{name}.{key}"] = partial(prior.log_prob, state.parts[name][key])
    if model.num_phases > 1:
        found["phase"] = given_phases("phases")
    if state.gaze is not None:
        found |= _of_gaze(model, state, state.gaze, data)
    if state.words is not None:
        found |= _of_words(model, state, state.words, data)
    return found | {name: given_phases(name) for name in sorted(model.streams)}


def log_joint(model: Assembly, state: ChainState, data: Sequences, weights: bool) -> Float[Array, ""]:
    every = terms(model, forget_empty_slots(state, data) if weights else state, data)
    total = sum((term() for name, term in every.items() if weights or name not in WEIGHTS), jnp.zeros(()))
    if weights:
        for name, (shape, rate) in model.hyperpriors.items():
            total += gamma.logpdf(model._learned()[name], shape, scale=1 / rate)
    return total
