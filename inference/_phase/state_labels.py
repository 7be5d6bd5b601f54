"""The conditional of the states and their components, given the phases and the parameters."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, take
from gazezoo.inference._phase.slices import overflows, slice_under, weigh
from gazezoo.models import SequenceModel, Sequences
from gazezoo.models._messages import Evidence, Slice
from gazezoo.models._paths import sample_paths
from gazezoo.models._phase.emissions import log_densities, rows
from gazezoo.models._phase.variables import GazeParameters, Labels
from gazezoo.models._random import subkey

_Rows = tuple[Array, Array, Array]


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
        return visit(carry, *at, weigh(cut, jnp.full_like(log_density, log_weights[at])) + log_density)

    return lax.fori_loop(0, passes.sum(), one, start)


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
    return Evidence(rows(model.emissions, data), lambda points: on_grid(only, points))


def _draw_components(
    uniform_draw: Float[Array, " gaze"],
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
    every, points = jnp.arange(len(order)), rows(model.emissions, data)

    def one(rank: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (left, chosen), slot = carry, order[:, rank]
        own = take(jax.tree.map(lambda x: x[every, slot], (log_weights, gaze.components)), labels.state)
        share = jnp.exp(
            weigh(cut, own[0]) + jax.vmap(model.emissions.log_density)(own[1], points) - log_total
        )
        return left - share, jnp.where((left > 0) & (share > 0), slot[labels.state], chosen)

    drawn: Array = lax.fori_loop(0, passes.sum(-1).max(), one, (uniform_draw, labels.component))[1]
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
        component_cut = slice_under(
            points, current, timeline.uniform(subkey(key, "component slice")), slice_cap
        )
        overflow["components"] = overflows(points, component_cut, gaze.log_component_weights[:, -1].max())
    if gaze.shared.max_components == 1 and component_cut is None:
        evidence = _evidence_of_single_components(model, gaze, data)
    else:
        by_state = _state_evidence(model, gaze, component_cut, data)
        evidence = Evidence.by_label(by_state)

    if model.states.state_concentration is not None:
        table = gaze.log_transitions.reshape(-1, size + 1, size + 1)
        regime = model.states.regime(labels.phase, data, model.num_phases)
        current = table[regime, timeline.source_row(labels.state), labels.state]
        cut = slice_under(points, current, timeline.uniform(subkey(key, "state slice")), slice_cap)
        overflow["states"] = overflows(points, cut, table[..., -1].max(-1)[regime])
        state = sample_paths(subkey(key, "state"), timeline, evidence, table[..., :-1], regime, cut)
        labels, failed = labels._replace(state=jnp.maximum(state, 0)), points.any(state < 0)
    else:
        failed = points.any(~jnp.isfinite(jax.vmap(evidence.at_one_step)(evidence.inputs).max(-1)))

    if gaze.shared.max_components > 1:
        log_total = jnp.take_along_axis(by_state, labels.state[None], 0)[0]
        uniform_draw = timeline.uniform(subkey(key, "component"))
        labels = labels._replace(
            component=_draw_components(uniform_draw, model, gaze, component_cut, labels, log_total, data)
        )
    return labels, MoveInfo.of(False, False, 0.0, **overflow)._replace(failed=failed)
