"""Where the phase process and the further streams of a composed model begin."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from gazezoo.inference._metropolis import take
from gazezoo.models import ChainState, MarkovPhases, SequenceModel, Sequences
from gazezoo.models._phase.sites import starting_values
from gazezoo.models._random import subkey

# The price of each step at which the first path leaves the phases that the start asked for.
_LOG_STRAYING = -10.0
_SWEEPS, _HELD_SWEEPS = 30, 5
# A stream that says nothing of the phases gains far less than this by choosing them.
_LOG_CONVINCING = 20.0


def _allowed(key: PRNGKeyArray, model: SequenceModel, parts: Any, phase: Array, data: Sequences) -> Array:
    """A path near these phases that the process and the anchors allow."""
    process = model.phases
    evidence = process.log_anchors(data) + jnp.maximum(process._only(phase), _LOG_STRAYING)
    chain = process._chain(process._complete(key, parts.get("phases", {})), data)
    return chain.draw_in_logs(key, data._timeline, evidence)


def _by_rank(model: SequenceModel, phase: Int[Array, " steps"], data: Sequences) -> Int[Array, " steps"]:
    """Equal shares of the steps, from the lowest values of the first stream to the highest."""
    values = jnp.asarray(data.columns[min(model.streams)])[:, 0]
    cuts = jnp.nanquantile(values, jnp.arange(1, model.num_phases) / model.num_phases)
    return jnp.where(jnp.isnan(values), phase, (values[:, None] > cuts).sum(1)).astype(jnp.int32)


def _from_streams(
    key: PRNGKeyArray, model: SequenceModel, chain: ChainState, data: Sequences
) -> tuple[Any, Array]:
    """Short runs without the gaze and words, whose states and topics would lock in any first phases.

    One keeps the given phases. Two are free, from those and from the first stream's ranks, and must convince.
    """
    anchors, given = model.phases.log_anchors(data), chain.labels.phase

    def run(begun: tuple[Int[Array, " steps"], Bool[Array, ""]]) -> Any:
        def once(sweep: Array, carry: Any) -> Any:
            (parts, phase, _), own = carry, subkey(key, sweep)
            values = {
                name: part._draw(subkey(own, name), parts.get(name, {}), phase, data)
                for name, part in model._parts.items()
            }
            evidence = anchors + sum(one._evidence(values[name], data) for name, one in model.streams.items())
            nodes = model.phases._chain(values["phases"], data)
            drawn = nodes.draw_in_logs(subkey(own, "phase"), data._timeline, evidence)
            phase = jnp.where(begun[1] & (sweep >= _HELD_SWEEPS), drawn, phase)
            return model._kept(values), phase, nodes.log_predictive(data._timeline, evidence).sum()

        return lax.fori_loop(0, _SWEEPS, once, (chain.parts, begun[0], jnp.zeros(())))

    ranked = _allowed(subkey(key, "ranks"), model, chain.parts, _by_rank(model, given, data), data)
    is_free = jnp.array([False, True, True])
    *ends, scores = lax.map(run, (jnp.stack([given, given, ranked]), is_free))
    # Of two free runs that explain the streams alike, the first has kept the phases' order.
    best = jnp.nanargmax(scores - _LOG_CONVINCING * jnp.arange(3))
    parts, phase = take(ends, best)
    return parts, phase


def with_starting_parts(
    key: PRNGKeyArray, chain: ChainState, model: SequenceModel, data: Sequences, follow_streams: bool
) -> ChainState:
    """Parameters begin near their priors' medians. Phases follow the streams, if those tell them apart."""
    parts, phase = starting_values(model), chain.labels.phase
    if not isinstance(model.phases, MarkovPhases):
        phase = _allowed(key, model, parts, phase, data)
    chain = replace(chain, labels=chain.labels._replace(phase=phase), parts=parts)
    if model.streams and model.num_phases > 1 and follow_streams:
        parts, phase = _from_streams(subkey(key, "streams"), model, chain, data)
    return replace(chain, labels=chain.labels._replace(phase=phase), parts=parts)
