"""How phases follow each other: any Markov chain over nodes, each of which belongs to a phase."""

import abc
import math
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gazezoo.models._messages import at_start, filter_forward, sample_in_logs, with_start
from gazezoo.models._numerics import count, logsumexp
from gazezoo.models._parts.part import Part, Values
from gazezoo.models._paths import sample_paths
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences
from gazezoo.models._timeline import Timeline


class NodeChain(NamedTuple):
    """A phase process at given parameters, in the one form that every filter takes."""

    log_transitions: Float[Array, "regimes nodes+1 nodes"]
    regime: Int[Array, " steps"] | None
    """Which matrix leads into each step, if there are several."""
    phase_of_node: Int[np.ndarray, " nodes"] | None
    """None where the nodes are the phases."""

    def by_node(self, by_phase: Float[Array, "..."], axis: int = -1) -> Float[Array, "..."]:
        return by_phase if self.phase_of_node is None else jnp.take(by_phase, self.phase_of_node, axis)

    def into(self, regime: Int[Array, ""] | None) -> Float[Array, "nodes+1 nodes"]:
        return self.log_transitions[0 if regime is None else regime]

    def _phases(self, node: Int[Array, " steps"]) -> Int[Array, " steps"]:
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
        """The phases from their posterior, with -1 where the evidence is not finite."""
        return self._phases(self.draw_nodes(key, timeline, evidence))

    def draw_in_logs(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        """As `draw`. It is slower to run and faster to compile."""
        regime = jnp.zeros(timeline.size, jnp.int32) if self.regime is None else self.regime
        given = timeline, self.by_node(evidence), self.log_transitions, regime
        return self._phases(sample_in_logs(timeline.uniform(key), *given))

    def log_predictive(
        self, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Float[Array, " steps"]:
        """Of each step's evidence given the earlier steps'."""

        def advance(message: Array, here: tuple[Array, Array | None]) -> Array:
            return with_start(here[0] + logsumexp(message[:, None] + self.into(here[1]), 0))

        start = at_start(self.log_transitions.shape[1])
        return filter_forward(timeline, start, advance, (self.by_node(evidence), self.regime))[1]


class PhaseProcess(Part):
    """The law of the phases. Subclass it, and write `priors` and `transition_logits`.

    A process is a Markov chain over nodes. By default each phase is one node. With several nodes to a
    phase (`phase_of_node`), phases can have any order, memory or distribution of lengths.

    Examples:
        >>> import numpyro.distributions as dist
        >>> class Forward(PhaseProcess):
        ...     def priors(self):
        ...         return {"leave": dist.Normal(-2, 1).expand([self.num_phases - 1])}
        ...     def transition_logits(self, values, inputs):
        ...         at = jnp.arange(self.num_phases)
        ...         table = jnp.full((self.num_phases + 1, self.num_phases), -jnp.inf)
        ...         return table.at[0, 0].set(0).at[at + 1, at].set(0).at[at[1:], at[1:]].set(values["leave"])

    Attributes:
        num_phases: How many phases there are.
        anchor_ends: Whether every sequence is known to begin in the first phase and end in the last.
    """

    num_phases: int = eqx.field(static=True)
    anchor_ends: bool = eqx.field(static=True, default=False, kw_only=True)
    keyword_phase: Int[Array, " vocabulary"] | None = eqx.field(default=None, kw_only=True)
    """The phase that each word names, or -1."""
    keyword_strength: Float[ArrayLike, ""] = eqx.field(default=math.inf, kw_only=True)

    @abc.abstractmethod
    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]]
    ) -> Float[Array, "nodes+1 nodes"]:
        """The log odds of the transitions into one step, with -inf for those that are ruled out.

        Row 0 leads from the start, and row k + 1 from node k. Each row is normalised for you. `inputs`
        has the step's row of each of the `covariates`.
        """

    def phase_of_node(self) -> Int[np.ndarray, " nodes"]:
        """Optional: the phase of each node, from 0."""
        return np.arange(self.num_phases)

    def end_logits(self, values: Values) -> Float[Array, " nodes"] | None:
        """Optional: the log odds that a sequence ends after each node, on the scale of its transitions.

        The lengths of the sequences then count as data, and scores and simulations are given the length.
        """
        return None

    @property
    def _has_end(self) -> bool:
        return type(self).end_logits is not PhaseProcess.end_logits

    def _is_ending(self, data: Sequences) -> Bool[Array, " steps"]:
        """A sequence with fewer steps than there are phases was cut short, and has no end."""
        return data._timeline.is_last & (data.lengths[data._timeline.sequence] >= self.num_phases)

    def log_density(
        self, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, " steps"]:
        """Of the transition into each step. The labels are nodes, here and in `update`."""
        chain = self._chain(values, data)
        regime = 0 if chain.regime is None else chain.regime
        return chain.log_transitions[regime, data._timeline.source_row(labels), labels]

    def _chain(self, values: Values, data: Sequences, ends: bool = True) -> NodeChain:
        """The end is a factor on the transition into the last step. Without `ends`, the sequences go on."""

        def matrix(inputs: dict[str, Array], is_ending: Array) -> Array:
            logits = jnp.asarray(self.transition_logits(values, inputs), float)
            if (end := self.end_logits(values)) is None:
                return jax.nn.log_softmax(logits)
            table = jax.nn.log_softmax(jnp.column_stack([logits, with_start(end)]))
            return table[:, :-1] + jnp.where(is_ending & ends, table[1:, -1], 0)

        owner, is_ending = np.asarray(self.phase_of_node()), self._is_ending(data)
        nodes = None if np.array_equal(owner, np.arange(self.num_phases)) else owner
        if self.covariates:
            each = jax.vmap(matrix)(self._inputs(data), is_ending)
            return NodeChain(each, jnp.arange(data.num_steps, dtype=jnp.int32), nodes)
        both = jax.vmap(partial(matrix, {}))(jnp.array([False, True][: 1 + self._has_end]))
        return NodeChain(both, is_ending.astype(jnp.int32) if self._has_end else None, nodes)

    def _log_lengths(self, values: Values, data: Sequences) -> Float[Array, " steps"]:
        """Terms that sum, over a sequence's steps, to the log probability of its length."""
        nothing = jnp.zeros((data.num_steps, self.num_phases))
        return self._chain(values, data).log_predictive(data._timeline, nothing)

    def _only(self, phase: Int[Array, " steps"]) -> Float[Array, "steps phases"]:
        return jnp.where(phase[:, None] == jnp.arange(self.num_phases), 0.0, -jnp.inf)

    def _draw(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        """A chain keeps only the phases. The nodes are drawn given those, used, and dropped."""
        chain = self._chain(values | self.fixed, data)
        if values and chain.phase_of_node is not None:
            labels = chain.draw_nodes(subkey(key, "nodes"), data._timeline, self._only(labels))
        return super()._draw(subkey(key, "values"), values, labels, data)

    def _log_probability(
        self, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, ""]:
        """Of the phases, with the nodes summed out and the anchors included."""
        chain = self._chain(values := values | self.fixed, data)
        if chain.phase_of_node is None:
            terms = self.log_density(values, phase, data)
        else:
            terms = chain.log_predictive(data._timeline, self._only(phase))
        return data._all_steps.sum(terms) + self._log_anchored(phase, data)

    def _log_anchored(self, phase: Int[Array, " steps"], data: Sequences) -> Float[Array, ""]:
        return data._all_steps.sum(jnp.take_along_axis(self.log_anchors(data), phase[:, None], 1)[:, 0])

    def _keywords(self) -> dict[int, int]:
        """The phase, from 1, that each keyword names, by the word's number."""
        words = [] if self.keyword_phase is None else np.asarray(self.keyword_phase).tolist()
        return {word: phase + 1 for word, phase in enumerate(words) if phase >= 0}

    @property
    def is_anchored(self) -> bool:
        return self.num_phases > 1 and (self.anchor_ends or self.keyword_phase is not None)

    def log_anchors(self, data: Sequences, keywords: bool = True) -> Float[Array, "steps phases"]:
        """Log factors on each step's phase. At least one phase always keeps a factor of 1.

        A keyword divides the other phases by its strength. Where a step's keywords disagree, the
        phases named most often tie. An end anchor overrides keywords, and skips any sequence with
        fewer steps than there are phases.
        """
        size, steps = self.num_phases, data._timeline
        factors = jnp.zeros((steps.size, size))
        if keywords and self.keyword_phase is not None:
            step = data.phrase_step[data.word_phrase]
            votes = count((steps.size, size + 1), step, self.keyword_phase[data.words] + 1)[:, 1:]
            behind = votes.max(-1, keepdims=True) - votes
            factors = jnp.where(behind > 0, -behind * jnp.log(self.keyword_strength), factors)
        if self.anchor_ends:
            anchored = (steps.is_first | steps.is_last) & (data.lengths[steps.sequence] >= size)
            allowed = jnp.where(steps.is_first, 0, size - 1)[:, None] == jnp.arange(size)
            factors = jnp.where(anchored[:, None], jnp.where(allowed, 0, -jnp.inf), factors)
        return factors
