"""The prior of a stream of states: its parameters, and the counts and urns in which its moves think."""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gazezoo.models import AbstractStream, Channel, Labels, Sequences
from gazezoo.models.toolkit import emissions
from gazezoo.models.toolkit.dirichlet import Urns, with_no_rest
from gazezoo.models.toolkit.numerics import log_rise

TransitionCounts = Int[Array, "groups phases states+1 states"]


class SharedStates(eqx.Module):
    """What a chain keeps of a stream of states, which is what all phases share.

    Attributes:
        log_weights: Of each slot, and last of everything unoccupied.
        centres: For each state, the mean of its components' prior, which is not the mean of the state.
            They have size 0 for an emission family that has none.
        max_components: The slots of each state.
    """

    log_weights: Float[Array, " states+1"]
    centres: Float[Array, "states ..."]
    max_components: int = eqx.field(static=True)

    @property
    def max_states(self) -> int:
        return self.log_weights.shape[-1] - 1

    @property
    def grid(self) -> tuple[int, int]:
        return self.max_states, self.max_components


class StateParameters(eqx.Module):
    shared: SharedStates
    log_transitions: Float[Array, "groups phases states+1 states+1"]
    """From the start (row 0) or a state (row k + 1), to a state or the rest (last column)."""
    log_component_weights: Float[Array, "states components+1"]
    components: Any
    """The emission family's parameters, with states and components as the first two axes."""


class StatePrior(AbstractStream):
    """The states' weights are GEM(state_concentration). Each row of each group's and phase's transition
    matrix is a Dirichlet process with base weights transition_concentration x those weights, plus the
    group's stickiness on the row's own state. A state's components are GEM(component_concentration).
    """

    emissions: Any
    mixtures: bool = eqx.field(static=True)
    dynamics: bool = eqx.field(static=True)
    num_states: int | None = eqx.field(static=True)
    state_concentration: Any
    transition_concentration: Any
    component_concentration: Any
    state_stickiness: Any

    @property
    def num_groups(self) -> int:
        return len(self.state_stickiness) if self.dynamics else 1

    @property
    def is_open(self) -> bool:
        """Whether there may be any number of states."""
        return self.dynamics and self.num_states is None

    def even_weights(self) -> Float[Array, " states+1"]:
        """Return the states' log weights, where their number is fixed."""
        return with_no_rest(jnp.full(size := self.num_states or 1, -math.log(size)))

    def channel(self, data: Sequences) -> Channel:
        return data.channels[self.name]

    def regime(self, phase: Int[Array, " steps"], data: Sequences) -> Int[Array, " items"]:
        """Return which matrix, counted by group and then by phase, governs the transition into each point."""
        channel = self.channel(data)
        regime = jnp.zeros_like(channel.step) if self.num_phases == 1 else phase[channel.step]
        if self.num_groups > 1:
            regime += self.num_phases * data.group[channel.timeline.sequence]
        return regime

    def counts(
        self, phase: Int[Array, " steps"], state: Int[Array, " items"], data: Sequences, size: int
    ) -> TransitionCounts:
        channel = self.channel(data)
        cells = self.regime(phase, data), channel.timeline.source_row(state), state
        counts = channel.items.count((self.num_groups * self.num_phases, size + 1, size), *cells)
        return counts.reshape(-1, self.num_phases, size + 1, size)

    def component_sizes(
        self, shared: SharedStates, labels: Labels, data: Sequences
    ) -> Int[Array, "states components"]:
        return self.channel(data).items.count(shared.grid, labels.state, labels.component)

    def statistics(self, shared: SharedStates, labels: Labels, data: Sequences) -> Any:
        """Return those of the emission family, for each component of each state."""
        given = self.emissions, self.channel(data), data, labels.state, labels.component
        return emissions.component_statistics(*given, shared.grid)

    def rows(self, data: Sequences) -> Float[Array, "items row"]:
        """Return each point, followed by any inputs of the emission family."""
        return emissions.rows(self.emissions, self.channel(data), data)

    def bias(self, size: int) -> Float[Array, "groups 1 states+1 states"]:
        return jnp.asarray(self.state_stickiness)[:, None, None, None] * jnp.eye(size + 1, size, -1)

    def urns(self, counts: TransitionCounts, log_weights: Float[Array, " states+1"]) -> Urns:
        """Return the transitions, with their matrices integrated out."""
        bias = self.bias(counts.shape[-1])
        log_base = jnp.log(self.transition_concentration) + log_weights[:-1]
        log_shapes = jnp.where(bias > 0, jnp.log(jnp.exp(log_base) + jnp.where(bias > 0, bias, 1)), log_base)
        return Urns(counts, log_shapes, jnp.log(self.transition_concentration + bias.sum(-1)))

    def has_finite_mixtures(self, finite: bool) -> bool:
        return finite or self.num_states is not None

    def finite_urns(self, sizes: Int[Array, "states components"]) -> Urns:
        """Return the components of the weak limit, with their weights integrated out."""
        log_total = jnp.log(self.component_concentration)
        return Urns(sizes, log_total - jnp.log(sizes.shape[-1]), log_total)

    def log_partition(self, sizes: Int[Array, "states components"], finite: bool) -> Float[Array, ""]:
        """Return the log probability of how each state's points divide into components."""
        if self.has_finite_mixtures(finite):
            return self.finite_urns(sizes).log_probability()
        log_concentration = jnp.log(self.component_concentration)
        components = jnp.where(sizes > 0, log_concentration + log_rise(0.0, sizes - 1), 0)
        return components.sum() - log_rise(log_concentration, sizes.sum(-1)).sum()
