"""Eye states: an infinite HMM for each phase over shared states, each a mixture of components."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models._dirichlet import Urns, draw_rows, draw_tables, draw_weights, with_no_rest
from gazezoo.models._numerics import log_rise
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences

TransitionCounts = Int[Array, "groups phases states+1 states"]
FIXED_COMPONENTS = 3


def _certain(*shape: int) -> Float[Array, "..."]:
    """The log weights of a level that has one item."""
    return with_no_rest(jnp.zeros(shape))


class StatePrior(eqx.Module):
    """The prior of the states and of the components within them.

    The states' weights are GEM(state_concentration). Each row of each group's and phase's
    transition matrix is a Dirichlet process with base weights transition_concentration x those
    weights, plus the group's stickiness on the row's own state. A state's components are
    GEM(component_concentration). Without the first there is one state, and without the last each
    state has one component. With `num_states`, the states' weights are equal, and each state has the
    weak limit of `FIXED_COMPONENTS` components.
    """

    state_concentration: Float[ArrayLike, ""] | None
    transition_concentration: Float[ArrayLike, ""]
    component_concentration: Float[ArrayLike, ""] | None
    stickiness: Float[Array, " groups"]
    num_states: int | None = eqx.field(static=True, default=None)

    def even_weights(self) -> Float[Array, " states+1"] | None:
        """The states' log weights, if the model fixes them."""
        size = 1 if self.state_concentration is None else self.num_states
        return None if size is None else with_no_rest(jnp.full(size, -math.log(size)))

    def has_finite_mixtures(self, finite: bool) -> bool:
        return finite or self.num_states is not None

    @property
    def num_groups(self) -> int:
        return self.stickiness.shape[-1]

    def group(self, data: Sequences) -> Int[Array, " sequences"]:
        """Whose transitions each sequence follows. A model of one group serves everybody."""
        return data.group if self.num_groups > 1 else jnp.zeros_like(data.group)

    def regime(self, phase: Int[Array, " steps"], data: Sequences, num_phases: int) -> Int[Array, " gaze"]:
        """Which matrix, counted by group and then by phase, governs the transition into each point."""
        regime = jnp.zeros_like(data.gaze_step) if num_phases == 1 else phase[data.gaze_step]
        if self.num_groups > 1:
            regime += num_phases * data.group[data._gaze_timeline.sequence]
        return regime

    def counts(
        self,
        phase: Int[Array, " steps"],
        state: Int[Array, " gaze"],
        data: Sequences,
        num_phases: int,
        size: int,
    ) -> TransitionCounts:
        cells = self.regime(phase, data, num_phases), data._gaze_timeline.source_row(state), state
        counts = data._all_points.count((self.num_groups * num_phases, size + 1, size), *cells)
        return counts.reshape(-1, num_phases, size + 1, size)

    def bias(self, size: int) -> Float[Array, "groups 1 states+1 states"]:
        return self.stickiness[:, None, None, None] * jnp.eye(size + 1, size, -1)

    def urns(self, counts: TransitionCounts, log_weights: Float[Array, " states+1"]) -> Urns:
        """The transitions, with their matrices integrated out."""
        bias = self.bias(counts.shape[-1])
        log_base = jnp.log(self.transition_concentration) + log_weights[:-1]
        log_shapes = jnp.where(bias > 0, jnp.log(jnp.exp(log_base) + jnp.where(bias > 0, bias, 1)), log_base)
        return Urns(counts, log_shapes, jnp.log(self.transition_concentration + bias.sum(-1)))

    def draw_weights(
        self,
        key: PRNGKeyArray,
        counts: TransitionCounts,
        log_weights: Float[Array, " states+1"],
        most: int,
        finite: bool,
    ) -> Float[Array, " states+1"]:
        """The states' next weights, given at `most` so many transitions. Counts of 0 give the prior."""
        if (even := self.even_weights()) is not None:
            return even
        assert self.state_concentration is not None
        base = jnp.exp(log_weights[:-1]) * self.transition_concentration
        tables = draw_tables(subkey(key, "tables"), counts, base, self.bias(len(base)), most)
        return draw_weights(subkey(key, "weights"), tables.sum((0, 1, 2)), self.state_concentration, finite)

    def draw_transitions(
        self, key: PRNGKeyArray, counts: TransitionCounts, log_weights: Float[Array, " states+1"]
    ) -> Float[Array, "groups phases states+1 states+1"]:
        if self.state_concentration is None:
            return _certain(*counts.shape)
        own = jnp.pad(counts + self.bias(counts.shape[-1]), [(0, 0), (0, 0), (0, 0), (0, 1)])
        return draw_rows(key, own + self.transition_concentration * jnp.exp(log_weights))

    def draw_component_weights(
        self, key: PRNGKeyArray, sizes: Int[Array, "states components"], finite: bool
    ) -> Float[Array, "states components+1"]:
        if self.component_concentration is None:
            return _certain(*sizes.shape)
        return draw_weights(key, sizes, self.component_concentration, self.has_finite_mixtures(finite))

    def mixture_concentration(self) -> ArrayLike:
        assert self.component_concentration is not None
        return self.component_concentration

    def finite_urns(self, sizes: Int[Array, "states components"]) -> Urns:
        """The components of the weak limit, with their weights integrated out."""
        log_total = jnp.log(self.mixture_concentration())
        return Urns(sizes, log_total - jnp.log(sizes.shape[-1]), log_total)

    def log_partition(self, sizes: Int[Array, "states components"], finite: bool) -> Float[Array, ""]:
        """The probability of how each state's steps divide into components."""
        if self.has_finite_mixtures(finite):
            return self.finite_urns(sizes).log_probability()
        log_concentration = jnp.log(self.mixture_concentration())
        components = jnp.where(sizes > 0, log_concentration + log_rise(0.0, sizes - 1), 0)
        return components.sum() - log_rise(log_concentration, sizes.sum(-1)).sum()
