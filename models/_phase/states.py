"""Eye states: an infinite HMM for each phase over shared states, each a mixture of components."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models._dirichlet import Urns, draw_rows
from gazezoo.models._numerics import count, log_rise
from gazezoo.models._sequences import Sequences

TransitionCounts = Int[Array, "groups phases states+1 states"]


class States(eqx.Module):
    """The prior of the states and of the components within them.

    The states' weights are GEM(state_concentration). Each row of each phase's transition matrix is
    a Dirichlet process with base weights transition_concentration x those weights, plus stickiness
    on the row's own state. A state's components are GEM(component_concentration).
    """

    state_concentration: Float[ArrayLike, ""]
    transition_concentration: Float[ArrayLike, ""]
    component_concentration: Float[ArrayLike, ""]
    stickiness: Float[Array, " groups"]

    def counts(
        self,
        phase: Int[Array, " steps"],
        state: Int[Array, " gaze"],
        data: Sequences,
        num_phases: int,
        size: int,
    ) -> TransitionCounts:
        """The phase at a step governs the transition into it."""
        shape = len(self.stickiness), num_phases, size + 1, size
        timeline = data._gaze_timeline
        return count(
            shape, data.group[timeline.sequence], phase[data.gaze_step], timeline.source_row(state), state
        )

    def bias(self, size: int) -> Float[Array, "groups 1 states+1 states"]:
        return self.stickiness[:, None, None, None] * jnp.eye(size + 1, size, -1)

    def urns(self, counts: TransitionCounts, log_weights: Float[Array, " states+1"]) -> Urns:
        """The transitions, with their matrices integrated out."""
        bias = self.bias(counts.shape[-1])
        log_base = jnp.log(self.transition_concentration) + log_weights[:-1]
        log_shapes = jnp.where(bias > 0, jnp.log(jnp.exp(log_base) + jnp.where(bias > 0, bias, 1)), log_base)
        return Urns(counts, log_shapes, jnp.log(self.transition_concentration + bias.sum(-1)))

    def draw_transitions(
        self, key: PRNGKeyArray, counts: TransitionCounts, log_weights: Float[Array, " states+1"]
    ) -> Float[Array, "groups phases states+1 states+1"]:
        own = jnp.pad(counts + self.bias(counts.shape[-1]), [(0, 0), (0, 0), (0, 0), (0, 1)])
        return draw_rows(key, own + self.transition_concentration * jnp.exp(log_weights))

    def log_partition(self, sizes: Int[Array, "states components"]) -> Float[Array, ""]:
        """The probability of how each state's steps divide into components."""
        log_concentration = jnp.log(self.component_concentration)
        components = jnp.where(sizes > 0, log_concentration + log_rise(0.0, sizes - 1), 0)
        return components.sum() - log_rise(log_concentration, sizes.sum(-1)).sum()
