"""The parameters of a stream of states."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, Float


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
