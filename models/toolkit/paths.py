"""Drawing the hidden paths of many sequences at once.

A path is proposed in plain probabilities, which is several times faster than in logs. To keep those
from underflowing, the proposal adds a floor to every transition. Each step of a proposed path then
took the floor with a known probability, and is tested for it. A path that did not is an exact draw.
A sequence whose path did is drawn again in logs. At equilibrium that all but never happens.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models._chains import lane_scan
from gazezoo.models._chains.messages import at_start, filter_forward, sample_in_logs, with_start
from gazezoo.models._chains.timeline import Timeline
from gazezoo.models.toolkit.numerics import any_of, computed_once, gather, logsumexp, true_indices
from gazezoo.models.toolkit.random import invert_cdf, subkey
from gazezoo.models.toolkit.slices import Evidence, Slice

_FLOOR = 1e-15
"""Above the square root of the smallest float32, so that what underflows is lost far below it."""
_LOWEST_LOG_HEIGHT = -80
# Sums over up to so many states, and choices among so many regimes, are written out term by term.
# They then fuse into one vectorised loop over the lanes.
_WRITTEN_OUT, _FEW_REGIMES, _CHUNK = 32, 4, 8
_FEW_NODES = 4
"""An accelerator scores chains of up to so many nodes at all steps at once, in k times the work."""


class _Into(NamedTuple):
    """What decides the transition into a step."""

    is_first: Bool[Array, "..."]
    regime: Int[Array, "..."]
    height: Float[Array, "..."] | None


class _Proposal(NamedTuple):
    """One step of the filter or of the backward draw, in every lane. Lanes are the last axis."""

    likelihood: Callable[[Any], Float[Array, "k lanes"]]
    table: Float[Array, "k+1 k regimes"]
    cap: Float[Array, ""] | None
    reachable: Bool[Array, " k"] | None
    """With many slots, the few that can pass a slice."""

    def weigh(self, weights: Array, into: _Into) -> Array:
        if into.height is not None:
            weights = jnp.where(weights >= into.height, jnp.maximum(weights, self.cap), 0)  # type: ignore[arg-type]
        return weights + _FLOOR

    def _row(self, source: int | Array, into: _Into) -> Float[Array, "k #lanes"]:
        row = self.table[source]
        if row.shape[-1] > _FEW_REGIMES:
            return self.weigh(row[:, into.regime], into)
        chosen = row[:, :1]
        for regime in range(1, row.shape[-1]):
            chosen = jnp.where(into.regime == regime, row[:, regime, None], chosen)
        return self.weigh(chosen, into)

    def _predict(self, message: Float[Array, "k lanes"], into: _Into) -> Float[Array, "k lanes"]:
        size = len(message)
        if into.height is None and self.table.shape[-1] == 1:
            return jnp.matmul(self.table[1:, :, 0].T + _FLOOR, message, precision="highest")
        if size <= _WRITTEN_OUT:
            return reduce(jnp.add, (message[j] * self._row(j + 1, into) for j in range(size)))
        reachable = jnp.ones(size, bool) if self.reachable is None else self.reachable
        sources = true_indices(reachable, size + _CHUNK, size)

        def add_chunk(chunk: Array, total: Array) -> Array:
            for offset in range(_CHUNK):
                j = sources[chunk * _CHUNK + offset]
                total += jnp.where(j < size, message[j], 0) * self._row(j + 1, into)
            return total

        total: Array = lax.fori_loop(0, -(-reachable.sum() // _CHUNK), add_chunk, jnp.zeros_like(message))
        return total

    def advance(self, message: Array, here: tuple[Array, _Into]) -> tuple[Array, Float[Array, " lanes"]]:
        """The next message, normalised, and what it summed to."""
        inputs, into = here
        predicted = jnp.where(into.is_first, self._row(0, into), self._predict(message, into))
        message = computed_once(self.likelihood(inputs) * predicted)
        total = reduce(jnp.add, message) if len(message) <= _WRITTEN_OUT else message.sum(0)
        return message * (1 / total), total

    def retreat(self, following: Int[Array, " lanes"], here: tuple[Array, Array, _Into]) -> Array:
        message, uniform, onward = here
        size, regimes = self.table.shape[1:]
        columns = self.table[1:].reshape(size, -1)
        column = columns.at[:, following * regimes + onward.regime].get(mode="promise_in_bounds")
        weights = message * jnp.where(onward.is_first, 1, self.weigh(column, onward))
        return invert_cdf(uniform, weights)


def sample_paths(
    key: PRNGKeyArray,
    timeline: Timeline,
    log_evidence: Float[Array, "steps k"] | Evidence,
    log_transitions: Float[Array, "*regimes k+1 k"],
    regime: Int[Array, " steps"] | None = None,
    cut: Slice | None = None,
    in_spans: bool | None = None,
    is_dense: bool = False,
) -> Int[Array, " steps"]:
    """Draw every sequence's path from its posterior.

    Row 0 of a transition matrix is the start. A step's regime chooses the matrix that leads into
    it, and its slice applies to that matrix. `in_spans` scans over time in parallel, which by
    default is done on an accelerator. A step whose greatest evidence is not
    finite gets the label -1. A chain `is_dense` if every transition is far above the floor, and then
    needs no test.
    """
    size = log_transitions.shape[-1]
    log_transitions = log_transitions.reshape(-1, size + 1, size)
    regime = jnp.zeros(timeline.size, jnp.int32) if regime is None else regime
    reachable = None
    if cut is not None and size > _WRITTEN_OUT:
        # Staying in a state is no way into it, and under stickiness every slot would pass.
        entries = jnp.where(jnp.eye(size + 1, size, -1, bool), -jnp.inf, log_transitions)
        reachable = entries.max((0, 1)) >= cut.log_height.min()

    def in_lanes(values: Array) -> Array:
        return jnp.moveaxis(gather(values, timeline.lanes), 1, -1)

    def relative(scores: Float[Array, "*time k lanes"]) -> Array:
        scores = scores if reachable is None else jnp.where(reachable[:, None], scores, -jnp.inf)
        return jnp.exp(scores - scores.max(-2, keepdims=True))

    evidence = Evidence.of(log_evidence)
    is_stored = evidence is not log_evidence
    proposal = _Proposal(
        lambda here: here if is_stored else relative(evidence.score(here)),
        jnp.exp(log_transitions).transpose(1, 2, 0),
        None if cut is None else jnp.exp(cut.log_cap),
        reachable,
    )
    into = _Into(timeline.is_first, regime, None if cut is None else jnp.exp(cut.log_height))
    uniform = timeline.uniform(key)

    laid = jax.tree.map(in_lanes, evidence.inputs)
    forward = relative(laid) if is_stored else laid, jax.tree.map(in_lanes, into)
    backward = jax.tree.map(in_lanes, (uniform, jax.tree.map(lambda x: jnp.roll(x, -1), into)))
    paths = gather(lane_scan.scan_lanes(proposal, size, forward, backward, in_spans).ravel(), timeline.cell)
    if is_dense:
        return paths
    broken, paths = paths < 0, jnp.maximum(paths, 0)

    weights = proposal.weigh(proposal.table[timeline.source_row(paths), paths, regime], into)
    spoilt = timeline.uniform(subkey(key, "floor")) * weights < _FLOOR
    if cut is not None:
        spoilt |= cut.log_height < _LOWEST_LOG_HEIGHT
    spoilt &= timeline.is_scanned

    def again(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # Tied to the carry, or XLA would lift the draw out of the loop and always make it.
        (paths, spoilt), (lanes, inputs, *given) = lax.optimization_barrier(
            (carry, (timeline, evidence.inputs, log_transitions, regime, cut))
        )
        uniform = lanes.uniform(subkey(key, "again"))
        exact = sample_in_logs(uniform, lanes, evidence._replace(inputs=inputs), *given)
        first = jnp.arange(lanes.size) - lanes.position
        redrawn = jnp.zeros_like(spoilt).at[first].max(spoilt)[first]
        return jnp.where(redrawn, exact, paths), jnp.zeros_like(spoilt)

    # A loop and not a branch, which `vmap` would always take.
    drawn: Array = lax.while_loop(lambda carry: any_of(carry[1]), again, (paths, spoilt))[0]
    return jnp.where(broken, -1, drawn)


class NodeChain(NamedTuple):
    """A phase process at given parameters, in the one form that every filter takes."""

    log_transitions: Float[Array, "regimes nodes+1 nodes"]
    regime: Int[Array, " steps"] | None
    """Which matrix leads into each step, if there are several."""
    phase_of_node: Int[np.ndarray, " nodes"] | None
    """None where the nodes are the phases."""

    def by_node(self, by_phase: Float[Array, "..."], axis: int = -1) -> Float[Array, "..."]:
        return by_phase if self.phase_of_node is None else jnp.take(by_phase, self.phase_of_node, axis)

    def into(self, regime: Int[Array, "*steps"] | None) -> Float[Array, "*steps nodes+1 nodes"]:
        return self.log_transitions[0 if regime is None else regime]

    def phases_of(self, node: Int[Array, " steps"]) -> Int[Array, " steps"]:
        if self.phase_of_node is None:
            return node
        return jnp.where(node < 0, node, jnp.asarray(self.phase_of_node, jnp.int32)[node])

    def draw_nodes(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        return sample_paths(key, timeline, self.by_node(evidence), self.log_transitions, self.regime)

    def draw(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        """Return the phases from their posterior, with -1 where the evidence is not finite."""
        return self.phases_of(self.draw_nodes(key, timeline, evidence))

    def draw_in_logs(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        """Return the same law as `draw`. On a CPU it is slower to run and faster to compile."""
        if lane_scan.has_accelerator():
            return self.draw(key, timeline, evidence)
        regime = jnp.zeros(timeline.size, jnp.int32) if self.regime is None else self.regime
        given = timeline, self.by_node(evidence), self.log_transitions, regime
        return self.phases_of(sample_in_logs(timeline.uniform(key), *given))

    def log_predictive(
        self, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Float[Array, " steps"]:
        """Return the log probability of each step's evidence, given the earlier steps'."""

        def advance(message: Array, here: tuple[Array, Array | None]) -> Array:
            return with_start(here[0] + logsumexp(message[:, None] + self.into(here[1]), 0))

        def in_turn() -> Array:
            start = at_start(self.log_transitions.shape[1])
            return filter_forward(timeline, start, advance, (self.by_node(evidence), self.regime))[1]

        def at_once() -> Array:
            terms = self.into(self.regime) + self.by_node(evidence)[:, None]
            return lane_scan.predict_at_once(timeline.is_first, terms)

        if self.log_transitions.shape[-1] > _FEW_NODES or not lane_scan.has_accelerator():
            return in_turn()
        return jnp.asarray(lax.platform_dependent(cpu=in_turn, default=at_once))
