"""Conditionals of the labels, given the parameters: two forward filters with backward sampling."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.models import Parameters, PhaseHMM, Sequences
from gazezoo.models._messages import Slice, sample_paths
from gazezoo.models._numerics import logsumexp
from gazezoo.models._phase.topics import phrase_log_likelihood
from gazezoo.models._phase.variables import GazeParameters, Labels
from gazezoo.models._random import categorical, subkey


def _broken(log_evidence: Float[Array, "n k"]) -> Bool[Array, ""]:
    """The current label always has a finite score, unless the arithmetic has failed."""
    return ~jnp.isfinite(log_evidence.max(-1)).all() | jnp.isnan(log_evidence).any()


def draw_phases_and_topics(
    key: PRNGKeyArray,
    model: PhaseHMM,
    parameters: Parameters,
    labels: Labels,
    data: Sequences,
    slice_cap: ArrayLike,
    hold_phases: ArrayLike = False,
) -> tuple[Labels, MoveInfo]:
    """Draw the phases with the topics summed out, then the topics.

    A topic all but dictates its phase, so phases drawn with the topics fixed would hardly move.
    """
    evidence, overflow = model.phases.log_anchors(data), {}
    if parameters.gaze is not None:
        timeline = data._gaze_timeline
        group, source = data.group[timeline.sequence], timeline.source_row(labels.state)
        evidence = evidence.at[data.gaze_step].add(
            parameters.gaze.log_transitions[group, :, source, labels.state]
        )
    if parameters.words is not None:
        table, context = parameters.words.log_topic_weights, model.topics.phrase_context(data)
        current = table[context, labels.phase[data.phrase_step], labels.topic]
        cut = Slice.under(current, data._phrase_uniform(subkey(key, "slice")), slice_cap)
        overflow["topics"] = cut.reaches(table[..., -1].max(-1)[context])
        fit = phrase_log_likelihood(parameters.words, data)
        by_phase = logsumexp(cut.weigh(table[context, :, :-1]) + fit[:, None])
        evidence = evidence.at[data.phrase_step].add(by_phase)

    if model.num_phases > 1:
        chance = data._timeline.uniform(subkey(key, "phase"))
        phase = sample_paths(chance, data._timeline, evidence, parameters.log_phase_transitions)
        labels = labels._replace(phase=jnp.where(hold_phases, labels.phase, phase))
    if parameters.words is not None:
        terms = cut.weigh(table[context, labels.phase[data.phrase_step], :-1]) + fit
        labels = labels._replace(topic=categorical(data._phrase_uniform(subkey(key, "topic")), terms))
    return labels, MoveInfo.of(False, False, 0.0, **overflow)._replace(failed=_broken(evidence))


def _fold_components(
    model: PhaseHMM,
    gaze: GazeParameters,
    cut: Slice,
    data: Sequences,
    visit: Callable[[Any, Int[Array, ""], Int[Array, ""], Float[Array, " gaze"]], Any],
    start: Any,
) -> Any:
    """Call `visit(carry, state, component, log score of each point)` in the order of the slots.

    Most slots weigh too little to pass any step's slice, and are never scored.
    """
    log_weights = gaze.log_component_weights[:, :-1]
    passes = log_weights >= cut.log_height.min()
    states, components = (index.astype(jnp.int32) for index in jnp.nonzero(passes, size=passes.size))

    def one(rank: Array, carry: Any) -> Any:
        at = states[rank], components[rank]
        log_density = model.emissions.log_density(jax.tree.map(lambda x: x[at], gaze.components), data.gaze)
        return visit(carry, *at, cut.weigh(jnp.full_like(log_density, log_weights[at])) + log_density)

    return lax.fori_loop(0, passes.sum(), one, start)


def draw_states_and_components(
    key: PRNGKeyArray,
    model: PhaseHMM,
    gaze: GazeParameters,
    labels: Labels,
    data: Sequences,
    slice_cap: ArrayLike,
) -> tuple[Labels, MoveInfo]:
    """Draw the states with the components summed out, then the components."""
    timeline, size = data._gaze_timeline, gaze.shared.max_states
    table = gaze.log_transitions.reshape(-1, size + 1, size + 1)
    regime = data.group[timeline.sequence] * model.num_phases + labels.phase[data.gaze_step]
    current = table[regime, timeline.source_row(labels.state), labels.state]
    state_cut = Slice.under(current, timeline.uniform(subkey(key, "state slice")), slice_cap)
    current = gaze.log_component_weights[labels.state, labels.component]
    component_cut = Slice.under(current, timeline.uniform(subkey(key, "component slice")), slice_cap)

    def add_to_state(evidence: Array, state: Array, component: Array, score: Array) -> Array:
        return evidence.at[state].set(jnp.logaddexp(evidence[state], score))

    nothing = jnp.full((size, timeline.size), -jnp.inf)
    evidence = _fold_components(model, gaze, component_cut, data, add_to_state, nothing).T
    chance = timeline.uniform(subkey(key, "state"))
    new_state = sample_paths(chance, timeline, evidence, table[..., :-1], regime, state_cut)
    log_total = jnp.take_along_axis(evidence, new_state[:, None], 1)[:, 0]

    def invert_cdf(
        carry: tuple[Array, Array], state: Array, component: Array, score: Array
    ) -> tuple[Array, Array]:
        left, chosen = carry
        share = jnp.where(new_state == state, jnp.exp(score - log_total), 0)
        return left - share, jnp.where((left > 0) & (share > 0), component, chosen)

    start = timeline.uniform(subkey(key, "component")), labels.component
    _, new_component = _fold_components(model, gaze, component_cut, data, invert_cdf, start)
    info = MoveInfo.of(
        states=state_cut.reaches(table[..., -1].max(-1)[regime]),
        components=component_cut.reaches(gaze.log_component_weights[:, -1].max()),
    )
    return labels._replace(state=new_state, component=new_component), info._replace(failed=_broken(evidence))
