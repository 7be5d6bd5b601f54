"""How phases follow each other: any Markov chain over nodes, each of which belongs to a phase."""

import abc
import math
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import InputError, Labels, PartState, Sequences
from gazezoo.models._chains.messages import with_start
from gazezoo.models._parametric import Parametric, Values
from gazezoo.models._part import Terms
from gazezoo.models.toolkit.checks import as_numbers, require_count
from gazezoo.models.toolkit.numerics import count, round_up
from gazezoo.models.toolkit.paths import NodeChain
from gazezoo.models.toolkit.random import subkey

_LOG_STRAYING = -10.0
"""The price of each step at which a first path leaves the phases that were asked for."""


class PhaseProcess(Parametric):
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
        keyword_phase: The phase, from 0, that each word names, or -1. `Topics(keywords=...)` sets it.
        keyword_channel: The channel of those words.
        keyword_strength: By how much a keyword divides the other phases. Infinity makes it a rule.
    """

    name: ClassVar[str] = "phases"  # type: ignore[misc]
    num_phases: int = eqx.field(static=True)
    anchor_ends: bool = eqx.field(static=True, default=False, kw_only=True)
    keyword_phase: Int[Array, " vocabulary"] | None = eqx.field(default=None, kw_only=True)
    keyword_channel: str = eqx.field(static=True, default="words", kw_only=True)
    keyword_strength: Float[ArrayLike, ""] = eqx.field(default=math.inf, kw_only=True)

    @abc.abstractmethod
    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]]
    ) -> Float[Array, "nodes+1 nodes"]:
        """Return the log odds of the transitions into one step, with -inf for those that are ruled out.

        Row 0 leads from the start, and row k + 1 from node k. Each row is normalised for you. `inputs`
        has the step's row of each of the `covariates`.
        """

    def phase_of_node(self) -> Int[np.ndarray, " nodes"]:
        """Return the phase of each node, from 0."""
        return np.arange(self.num_phases)

    def end_logits(self, values: Values) -> Float[Array, " nodes"] | None:
        """Return the log odds that a sequence ends after each node, on the scale of its transitions, if any.

        The lengths of the sequences then count as data, and scores and simulations are given the length.
        """
        return None

    @property
    def has_end(self) -> bool:
        return type(self).end_logits is not PhaseProcess.end_logits

    def is_ending(self, data: Sequences) -> Bool[Array, " steps"]:
        """Return where a sequence ends. One with fewer steps than there are phases was cut short."""
        return data.timeline.is_last & (data.lengths[data.timeline.sequence] >= self.num_phases)

    def log_density(
        self, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, " steps"]:
        """Return that of the transition into each step. The labels are nodes, here and in `update`."""
        chain = self.node_chain(values, data)
        regime = 0 if chain.regime is None else chain.regime
        return chain.log_transitions[regime, data.timeline.source_row(labels), labels]

    def node_chain(self, values: Values, data: Sequences, ends: bool = True) -> NodeChain:
        """Return the process at these values. Its end is a factor on the last step, unless `ends` is off."""

        def matrix(inputs: dict[str, Array], is_ending: Array) -> Array:
            logits = jnp.asarray(self.transition_logits(values, inputs), float)
            if (end := self.end_logits(values)) is None:
                return jax.nn.log_softmax(logits)
            table = jax.nn.log_softmax(jnp.column_stack([logits, with_start(end)]))
            return table[:, :-1] + jnp.where(is_ending & ends, table[1:, -1], 0)

        owner, is_ending = np.asarray(self.phase_of_node()), self.is_ending(data)
        nodes = None if np.array_equal(owner, np.arange(self.num_phases)) else owner
        if self.covariates:
            each = jax.vmap(matrix)(self.inputs(data), is_ending)
            return NodeChain(each, jnp.arange(data.num_steps, dtype=jnp.int32), nodes)
        both = jax.vmap(partial(matrix, {}))(jnp.array([False, True][: 1 + self.has_end]))
        return NodeChain(both, is_ending.astype(jnp.int32) if self.has_end else None, nodes)

    def log_lengths(self, values: Values, data: Sequences) -> Float[Array, " steps"]:
        """Return terms that sum, over a sequence's steps, to the log probability of its length."""
        nothing = jnp.zeros((data.num_steps, self.num_phases))
        return self.node_chain(values, data).log_predictive(data.timeline, nothing)

    def only(self, phase: Int[Array, " steps"]) -> Float[Array, "steps phases"]:
        """Return log evidence that allows only these phases."""
        return jnp.where(phase[:, None] == jnp.arange(self.num_phases), 0.0, -jnp.inf)

    def bind(self, data: Sequences) -> Self:
        """Return the process as a model holds it, with its settings checked against the data."""
        size = require_count("num_phases", self.num_phases)
        strength = self.keyword_strength
        table = self.keyword_phase
        if self.anchor_ends not in (None, True, False):
            raise InputError(f"anchor_ends must be true or false, not {self.anchor_ends!r}.")
        if np.ndim(strength) or not as_numbers(strength) >= 1:
            raise InputError(f"keyword_strength must be at least 1 (inf makes it a rule), not {strength!r}.")
        if table is not None:
            spoken, table = data.channel(self.keyword_channel), jnp.asarray(table, jnp.int32)
            needed = max(spoken.vocabulary_size, int(spoken.words.max(initial=-1)) + 1)
            if not 0 < needed <= len(table) or not -1 <= table.min() <= table.max() < size:
                raise InputError(
                    f"keyword_phase needs a phase from 0 to {size - 1}, or -1, for every word of the channel "
                    f"{self.keyword_channel!r}, which has {needed} kinds."
                )
        anchors = {"keyword_phase": table, "keyword_strength": float(as_numbers(strength))}
        return self.updated(num_phases=size, anchor_ends=bool(self.anchor_ends), **anchors)

    def padded(self) -> Self:
        if (table := self.keyword_phase) is None:
            return self
        return self.updated(
            keyword_phase=jnp.pad(table, (0, round_up(len(table)) - len(table)), constant_values=-1)
        )

    def draw_parameters(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int = 1
    ) -> tuple[Values, Values]:
        """A chain keeps only the phases. The nodes are drawn given those, used, and dropped."""
        chain = self.node_chain(state.kept | self.fixed, data)
        if state.kept and chain.phase_of_node is not None:
            nodes = chain.draw_nodes(subkey(key, "nodes"), data.timeline, self.only(state.labels.phase))
            state = replace(state, labels=Labels(phase=nodes))
        return super().draw_parameters(subkey(key, "values"), state, data)

    def simulate_phases(self, key: PRNGKeyArray, values: Values, data: Sequences) -> Int[Array, " steps"]:
        """Return new phases, which obey the end anchors and not the keywords."""
        if self.num_phases == 1:
            return jnp.zeros(data.num_steps, jnp.int32)
        anchors = self.log_anchors(data, keywords=False)
        return self.node_chain(values, data).draw_in_logs(key, data.timeline, anchors)

    def draw_near(
        self, key: PRNGKeyArray, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Int[Array, " steps"]:
        """Return a path near these phases that the process and the anchors allow, for a chain's start."""
        evidence = self.log_anchors(data) + jnp.maximum(self.only(phase), _LOG_STRAYING)
        return self.node_chain(values, data).draw_in_logs(key, data.timeline, evidence)

    def log_probability(self, kept: Values, phase: Int[Array, " steps"], data: Sequences) -> Float[Array, ""]:
        """Return that of the phases, with the nodes summed out and without the anchors."""
        chain = self.node_chain(values := kept | self.fixed, data)
        if chain.phase_of_node is None:
            return data.steps.sum(self.log_density(values, phase, data))
        return data.steps.sum(chain.log_predictive(data.timeline, self.only(phase)))

    def log_terms(self, state: PartState, data: Sequences, weights: bool = True) -> Terms:
        def of_phases() -> Array:
            anchors = jnp.take_along_axis(self.log_anchors(data), state.labels.phase[:, None], 1)[:, 0]
            return self.log_probability(state.kept, state.labels.phase, data) + data.steps.sum(anchors)

        return super().log_terms(state, data) | ({"phase": of_phases} if self.num_phases > 1 else {})

    @property
    def is_anchored(self) -> bool:
        return self.num_phases > 1 and (self.anchor_ends or self.keyword_phase is not None)

    def log_anchors(self, data: Sequences, keywords: bool = True) -> Float[Array, "steps phases"]:
        """Return log factors on each step's phase. At least one phase always keeps a factor of 1.

        A keyword divides the other phases by its strength. Where a step's keywords disagree, the
        phases named most often tie. An end anchor overrides keywords, and skips any sequence with
        fewer steps than there are phases.
        """
        size, steps = self.num_phases, data.timeline
        factors = jnp.zeros((steps.size, size))
        if keywords and self.keyword_phase is not None and data.has(self.keyword_channel):
            spoken = data.channels[self.keyword_channel]
            named = self.keyword_phase[spoken.words] + 1
            votes = count((steps.size, size + 1), spoken.step[spoken.word_item], named)[:, 1:]
            behind = votes.max(-1, keepdims=True) - votes
            factors = jnp.where(behind > 0, -behind * jnp.log(self.keyword_strength), factors)
        if self.anchor_ends:
            anchored = (steps.is_first | steps.is_last) & (data.lengths[steps.sequence] >= size)
            allowed = jnp.where(steps.is_first, 0, size - 1)[:, None] == jnp.arange(size)
            factors = jnp.where(anchored[:, None], jnp.where(allowed, 0, -jnp.inf), factors)
        return factors
