"""Metropolis updates of the learned concentrations, under their Gamma priors."""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, accepts
from gazezoo.inference._phase.mean_precision import update_mean_precision
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models._compile import compiled
from gazezoo.models._dirichlet import EvenUrns, Urns, log_weights_prior
from gazezoo.models._numerics import log_rise_change
from gazezoo.models._random import normal, subkey

# Thousands of words pin these down, so their first step is short. A few hundred do not.
_WELL_DETERMINED = "phase_topic_concentration", "context_topic_concentration", "word_concentration"
_SHORT_STEPS, _LONG_STEPS = (0.1, 0.4, 1.0), (0.5, 0.15, 1.5)

Target = Callable[[SequenceModel], Urns | EvenUrns | Float[Array, ""]]


def random_walk(
    key: PRNGKeyArray, model: SequenceModel, name: str, target: Target, steps: int = 1
) -> tuple[Array, MoveInfo]:
    """Steps on the log of a concentration, of several lengths. `target` gives the terms that depend on it."""
    lengths = jnp.array(_SHORT_STEPS if name in _WELL_DETERMINED else _LONG_STEPS)

    def once(number: Array, carry: tuple[Array, MoveInfo]) -> tuple[Array, MoveInfo]:
        own = lax.select(number == 0, key, subkey(key, number))
        value, info = _step(
            own, model._with_concentrations({name: carry[0]}), name, target, lengths[number % 3]
        )
        return value, carry[1].add(info)

    result: tuple[Array, MoveInfo] = lax.fori_loop(
        0, steps, once, (jnp.asarray(model._learned()[name], float), MoveInfo.of())
    )
    return result


def _step(
    key: PRNGKeyArray, model: SequenceModel, name: str, target: Target, length: Array
) -> tuple[Array, MoveInfo]:
    old, (shape, rate) = model._learned()[name], model.hyperpriors[name]
    step = length * normal(subkey(key, "step"))
    new = old * jnp.exp(step)
    before, after = target(model), target(model._with_concentrations({name: new}))
    if isinstance(before, Urns | EvenUrns):
        change = before.log_change_to(after)  # type: ignore[arg-type]
    else:
        change = jnp.asarray(after) - jnp.asarray(before)
    # shape, not shape - 1: the step's Jacobian is included.
    log_ratio = change + shape * step - rate * (new - old)
    accepted = accepts(subkey(key, "accept"), log_ratio)
    return jnp.where(accepted, new, old), MoveInfo.of(True, accepted, log_ratio)


def _targets(model: SequenceModel, state: ChainState, data: Sequences) -> dict[str, Target]:
    labels, gaze, words = state.labels, state.gaze, state.words
    targets: dict[str, Target] = {}
    if gaze is not None:
        sizes = gaze.component_sizes(labels, data)
        moves = model.states.counts(labels.phase, labels.state, data, model.num_phases, gaze.max_states)

        def partition(at: SequenceModel) -> Urns | Array:
            if model.states.has_finite_mixtures(state.finite):
                return at.states.finite_urns(sizes)
            here, there = (jnp.log(m.states.mixture_concentration()) for m in (model, at))
            steps = sizes.sum(-1)
            return (sizes > 0).sum() * there - log_rise_change(here, steps, there, steps).sum()

        targets |= {
            "state_concentration": lambda at: log_weights_prior(
                gaze.log_weights, at._learned()["state_concentration"], state.finite
            ),
            "transition_concentration": lambda at: at.states.urns(moves, gaze.log_weights),
            "state_stickiness": lambda at: at.states.urns(moves, gaze.log_weights),
            "component_concentration": partition,
        }
    if words is not None:
        counts = model.topics.counts(labels, data, model.num_phases, words.max_topics)
        word_counts = model.topics.word_counts(labels, data, words.max_topics)
        targets |= {
            "topic_concentration": lambda at: log_weights_prior(
                words.log_weights, at.topics.topic_concentration, state.finite
            ),
            "context_topic_concentration": lambda at: at.topics.urns(counts, words),
            "word_concentration": lambda at: at.topics.word_urns(word_counts, data),
        }
    return targets


@compiled("steps")
def update_concentrations(
    key: PRNGKeyArray, model: SequenceModel, state: ChainState, data: Sequences, *, steps: int = 1
) -> tuple[ChainState, MoveInfo]:
    """Update the concentrations that the model learns, one after another, by so many `steps` each.

    The exception is `phase_topic_concentration`, which `draw_parameters` updates.
    """
    model = model._with_learned(state.concentrations)
    values, info = dict(state.concentrations), MoveInfo.of()
    for name, target in _targets(model, state, data).items():
        if name in model.hyperpriors:
            values[name], step = random_walk(subkey(key, name), model, name, target, steps)
            if name == "transition_concentration":  # The stickiness, which comes next, shares its urns.
                model = model._with_concentrations({name: values[name]})
            info = info.add(step)
    state = replace(state, concentrations=values)
    if "mean_precision" in model.hyperpriors:
        state, step = update_mean_precision(subkey(key, "mean_precision"), model, state, data)
        info = info.add(step)
    return state, info
