"""Conditionals of the labels, given the parameters: two forward filters with backward sampling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, take
from gazezoo.models import Parameters, SequenceModel, Sequences
from gazezoo.models import _gpu as gpu
from gazezoo.models._messages import Evidence, Slice
from gazezoo.models._numerics import add_at, map_in_pieces
from gazezoo.models._paths import sample_paths
from gazezoo.models._phase.emissions import log_densities
from gazezoo.models._phase.topics import phrase_log_likelihood
from gazezoo.models._phase.variables import GazeParameters, Labels, WordParameters
from gazezoo.models._random import invert_cdf, subkey
from gazezoo.models._tally import Tally

_Rows = tuple[Array, Array, Array]
_SLOTS_A_LAUNCH = 4


def _slice(every: Tally, current: Float[Array, " n"], chance: Float[Array, " n"], cap: float) -> Slice | None:
    """The weak limit, with a cap of 0, has none."""
    return Slice.under(every.only_real(current, 0), every.only_real(chance, 1), cap) if cap else None


def _weigh(cut: Slice | None, log_weights: Array) -> Array:
    return log_weights if cut is None else cut.weigh(log_weights)


def _overflows(every: Tally, cut: Slice | None, log_rest: Array) -> Bool[Array, ""]:
    return jnp.array(False) if cut is None else every.any(cut.reaches(log_rest))


class _Topics(NamedTuple):
    """Each phrase's weight under each topic in each phase: its slice of the prior, times its words'."""

    table: Float[Array, "contexts phases topics"]
    fits: Float[Array, "rows topics"]
    """A phrase's words under each topic. With a word a phrase, rows are the vocabulary's."""
    cap: float
    in_logs: bool
    phrases: tuple[Int[Array, " phrases"], Int[Array, " phrases"], Float[Array, " phrases"] | None]
    """The context, the row of `fits` and the height of the slice."""

    @classmethod
    def of(
        cls,
        words: WordParameters,
        context: Int[Array, " phrases"],
        cut: Slice | None,
        cap: float,
        data: Sequences,
    ) -> "_Topics":
        table, height = words.log_topic_weights[..., :-1], None if cut is None else cut.log_height
        if len(data.phrase_step) != data.num_words:
            phrases = context, jnp.arange(len(context)), height
            return cls(table, phrase_log_likelihood(words, data), cap, True, phrases)
        # A word's present topic and phase have drawn it at least once, so their weight cannot underflow.
        # Heights are lowered by more than the rounding of exp, so that this weight always passes.
        lowered = jax.tree.map(lambda x: jnp.exp(x) * (1 - 4 * float(np.finfo(x.dtype).eps)), height)
        return cls(jnp.exp(table), jnp.exp(words.log_words.T), cap, False, (context, data.words, lowered))

    def _weights(self, prior: Array, row: Array, height: Array | None) -> tuple[Array, Array | float]:
        """Over the last axis, with the log of the factor that they were divided by."""
        if self.in_logs:
            terms = (
                _weigh(None if height is None else Slice(height, jnp.log(self.cap)), prior) + self.fits[row]
            )
            top = jnp.maximum(terms.max(-1), np.finfo(terms.dtype).min)
            return jnp.exp(terms - top[..., None]), top
        sliced = prior if height is None else jnp.where(prior >= height, jnp.maximum(prior, self.cap), 0)
        return sliced * self.fits[row], 0.0

    def log_evidence(self) -> Float[Array, "phrases phases"]:
        def one(context: Array, row: Array, height: Array | None) -> Array:
            weights, log_scale = self._weights(self.table[context], row, height)
            return jnp.log(jnp.matmul(weights, jnp.ones(weights.shape[-1]), precision="highest")) + log_scale

        return map_in_pieces(one, *self.phrases)

    def draw(self, chance: Float[Array, " phrases"], phase: Int[Array, " phrases"]) -> Int[Array, " phrases"]:
        def one(chance: Array, phase: Array, context: Array, row: Array, height: Array | None) -> Array:
            return invert_cdf(chance, self._weights(self.table[context, phase], row, height)[0])

        return map_in_pieces(one, chance, phase, *self.phrases)


def draw_phases_and_topics(
    key: PRNGKeyArray,
    model: SequenceModel,
    parameters: Parameters,
    labels: Labels,
    data: Sequences,
    slice_cap: float,
    hold_phases: ArrayLike = False,
) -> tuple[Labels, MoveInfo]:
    """Draw the phases with the topics summed out, then the topics.

    A topic all but dictates its phase, so phases drawn with the topics fixed would hardly move.
    """
    info, words, phrases = MoveInfo.of(), parameters.words, data._all_phrases
    if words is not None:
        table, context = words.log_topic_weights, model.topics.phrase_context(data)
        current = table[context, labels.phase[data.phrase_step], labels.topic]
        cut = _slice(phrases, current, data._phrase_uniform(subkey(key, "slice")), slice_cap)
        info = MoveInfo.of(topics=_overflows(phrases, cut, table[..., -1].max(-1)[context]))
        topics = _Topics.of(words, context, cut, slice_cap, data)

    if model.num_phases > 1:
        evidence = model.phases.log_anchors(data)
        if parameters.gaze is not None:
            timeline = data._gaze_timeline
            group, source = model.states.group(data)[timeline.sequence], timeline.source_row(labels.state)
            evidence = evidence.at[data.gaze_step].add(
                parameters.gaze.log_transitions[group, :, source, labels.state]
            )
        if words is not None:
            evidence = add_at(evidence, data.phrase_step, topics.log_evidence(), is_sorted=True)
        phase = sample_paths(subkey(key, "phase"), data._timeline, evidence, parameters.log_phase_transitions)
        labels = labels._replace(phase=jnp.where(hold_phases, labels.phase, jnp.maximum(phase, 0)))
        info = info._replace(failed=data._all_steps.any(phase < 0))

    if words is not None:
        chance = data._phrase_uniform(subkey(key, "topic"))
        labels = labels._replace(topic=topics.draw(chance, labels.phase[data.phrase_step]))
    return labels, info


def _fold_components(
    model: SequenceModel,
    gaze: GazeParameters,
    cut: Slice | None,
    data: Sequences,
    visit: Callable[[Any, Int[Array, ""], Int[Array, ""], Float[Array, " gaze"]], Any],
    start: Any,
) -> Any:
    """Call `visit(carry, state, component, log score of each point)` in the order of the slots.

    Most slots weigh too little to pass any step's slice, and are never scored.
    """
    log_weights = gaze.log_component_weights[:, :-1]
    passes = log_weights >= (-jnp.inf if cut is None else cut.log_height.min())
    states, components = (index.astype(jnp.int32) for index in jnp.nonzero(passes, size=passes.size))

    def one(rank: Array, carry: Any) -> Any:
        at = states[rank], components[rank]
        log_density = log_densities(model.emissions, jax.tree.map(lambda x: x[at], gaze.components), data)
        return visit(carry, *at, _weigh(cut, jnp.full_like(log_density, log_weights[at])) + log_density)

    return lax.fori_loop(0, passes.sum(), one, start)


def _evidence_of_all_states(
    model: SequenceModel, gaze: GazeParameters, cut: Slice | None, data: Sequences
) -> Float[Array, "states gaze"]:
    """Every slot is scored, in all states at once. To skip one would cost a GPU more than it saves."""

    def score(log_weight: Array, component: Any) -> Array:
        log_density = log_densities(model.emissions, component, data)
        weight = _weigh(cut, jnp.full_like(log_density, log_weight))
        return jnp.where(weight > -jnp.inf, weight + log_density, -jnp.inf)

    def add_slot(total: Array, slot: tuple[Array, Any]) -> tuple[Array, None]:
        return jnp.logaddexp(total, jax.vmap(score)(*slot)), None

    slots = jax.tree.map(lambda x: x.swapaxes(0, 1), (gaze.log_component_weights[:, :-1], gaze.components))
    nothing = jnp.full((gaze.shared.max_states, len(data.gaze)), -jnp.inf)
    evidence: Array = lax.scan(add_slot, nothing, slots, unroll=_SLOTS_A_LAUNCH)[0]
    return evidence


def _state_evidence(
    model: SequenceModel, gaze: GazeParameters, cut: Slice | None, data: Sequences
) -> Float[Array, "states gaze"]:
    # A state's row is stored one turn late, because XLA does not vectorise an update in place.
    def add_to_state(carry: _Rows, state: Array, component: Array, score: Array) -> _Rows:
        evidence, earlier, row = carry
        total = jnp.logaddexp(jnp.where(state == earlier, row, -jnp.inf), score)
        return evidence.at[earlier].set(row), state, total

    nothing = jnp.full((gaze.shared.max_states, len(data.gaze)), -jnp.inf)
    start = nothing, jnp.int32(0), nothing[0]
    evidence, last, row = _fold_components(model, gaze, cut, data, add_to_state, start)
    return jnp.asarray(evidence.at[last].set(row))


def _evidence_of_single_components(model: SequenceModel, gaze: GazeParameters, data: Sequences) -> Evidence:
    only = jax.tree.map(lambda x: x[:, 0], gaze.components)
    on_grid = jax.vmap(jax.vmap(model.emissions.log_density, (None, 1)), (0, None))
    return Evidence(data.gaze, lambda points: on_grid(only, points))


def _draw_components(
    chance: Float[Array, " gaze"],
    model: SequenceModel,
    gaze: GazeParameters,
    cut: Slice | None,
    labels: Labels,
    log_total: Float[Array, " gaze"],
    data: Sequences,
) -> Int[Array, " gaze"]:
    """Invert each point's CDF over the components of its own state, lightest slots skipped."""
    log_weights = gaze.log_component_weights[:, :-1]
    passes = log_weights >= (-jnp.inf if cut is None else cut.log_height.min())
    order = jnp.argsort(~passes, stable=True).astype(jnp.int32)
    every = jnp.arange(len(order))

    def one(rank: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (left, chosen), slot = carry, order[:, rank]
        own = take(jax.tree.map(lambda x: x[every, slot], (log_weights, gaze.components)), labels.state)
        share = jnp.exp(
            _weigh(cut, own[0]) + jax.vmap(model.emissions.log_density)(own[1], data.gaze) - log_total
        )
        return left - share, jnp.where((left > 0) & (share > 0), slot[labels.state], chosen)

    start = chance, labels.component
    drawn: Array = gpu.either(
        lambda: lax.fori_loop(0, order.shape[1], one, start, unroll=_SLOTS_A_LAUNCH),
        lambda: lax.fori_loop(0, passes.sum(-1).max(), one, start),
    )[1]
    return drawn


def draw_states_and_components(
    key: PRNGKeyArray,
    model: SequenceModel,
    gaze: GazeParameters,
    labels: Labels,
    data: Sequences,
    slice_cap: float,
) -> tuple[Labels, MoveInfo]:
    """Draw the states with the components summed out, then the components."""
    timeline, points, size = data._gaze_timeline, data._all_points, gaze.shared.max_states
    component_cut, overflow = None, {}
    if model.states.component_concentration is not None:
        current = gaze.log_component_weights[labels.state, labels.component]
        component_cut = _slice(points, current, timeline.uniform(subkey(key, "component slice")), slice_cap)
        overflow["components"] = _overflows(points, component_cut, gaze.log_component_weights[:, -1].max())
    if gaze.shared.max_components == 1 and component_cut is None:
        evidence = _evidence_of_single_components(model, gaze, data)
    else:
        given = model, gaze, component_cut, data
        by_state = gpu.either(lambda: _evidence_of_all_states(*given), lambda: _state_evidence(*given))
        evidence = Evidence.by_label(by_state)

    if model.states.state_concentration is not None:
        table = gaze.log_transitions.reshape(-1, size + 1, size + 1)
        regime = model.states.regime(labels.phase, data, model.num_phases)
        current = table[regime, timeline.source_row(labels.state), labels.state]
        cut = _slice(points, current, timeline.uniform(subkey(key, "state slice")), slice_cap)
        overflow["states"] = _overflows(points, cut, table[..., -1].max(-1)[regime])
        state = sample_paths(subkey(key, "state"), timeline, evidence, table[..., :-1], regime, cut)
        labels, failed = labels._replace(state=jnp.maximum(state, 0)), points.any(state < 0)
    else:
        failed = points.any(~jnp.isfinite(jax.vmap(evidence.at_one_step)(evidence.inputs).max(-1)))

    if gaze.shared.max_components > 1:
        log_total = jnp.take_along_axis(by_state, labels.state[None], 0)[0]
        chance = timeline.uniform(subkey(key, "component"))
        labels = labels._replace(
            component=_draw_components(chance, model, gaze, component_cut, labels, log_total, data)
        )
    return labels, MoveInfo.of(False, False, 0.0, **overflow)._replace(failed=failed)
