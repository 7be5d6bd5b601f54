"""The parts of a model, which its densities, simulation and samplers all read."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import ArrayLike

from gazezoo.models._families.family import Family
from gazezoo.models._parts.part import Values
from gazezoo.models._parts.process import NodeChain, PhaseProcess
from gazezoo.models._parts.stream import Stream
from gazezoo.models._phase.states import StatePrior
from gazezoo.models._phase.topics import TopicPrior
from gazezoo.models._phase.variables import (
    ChainState,
    Labels,
    Parameters,
    forget_empty_slots,
)
from gazezoo.models._sequences import Sequences

GAZE_CONCENTRATIONS = "state_concentration", "transition_concentration", "component_concentration"
Hyperpriors = dict[str, tuple[float, float]]


class Assembly(eqx.Module):
    phases: PhaseProcess
    states: StatePrior
    emissions: Family
    topics: TopicPrior
    hyperpriors: Hyperpriors
    """The Gamma (shape, rate) of each learned concentration. Stickiness and `mean_precision` count too."""
    num_features: int = eqx.field(static=True)
    """0 without gaze."""
    has_words: bool = eqx.field(static=True)
    streams: dict[str, Stream] = eqx.field(default_factory=dict)
    """Those beside the gaze and the words, by the column that each observes."""

    @property
    def num_phases(self) -> int:
        return self.phases.num_phases

    @property
    def _parts(self) -> dict[str, PhaseProcess | Stream]:
        return {"phases": self.phases, **dict(sorted(self.streams.items()))}

    def _with_fixed(self, name: str, values: Any) -> Self:
        if name == "phases":
            return replace(self, phases=self.phases._with_fixed(name, values))
        return replace(self, streams=self.streams | {name: self.streams[name]._with_fixed(name, values)})

    def _chain(self, parameters: Parameters, data: Sequences, ends: bool = True) -> NodeChain:
        return self.phases._chain(parameters.parts["phases"], data, ends)

    def _kept(self, by_part: Mapping[str, Values]) -> dict[str, Values]:
        """Of the parts' parameters, those that a chain's state holds."""
        free = {name: part._free() for name, part in self._parts.items()}
        return {name: {key: by_part[name][key] for key in keys} for name, keys in free.items() if keys}

    def _collapse(self, parameters: Parameters, labels: Labels, data: Sequences, finite: bool) -> ChainState:
        """Drop what is integrated out."""
        gaze = None if parameters.gaze is None else parameters.gaze.shared
        words = None if parameters.words is None else parameters.words.shared
        kept = self._kept(parameters.parts)
        state = forget_empty_slots(
            ChainState(labels, gaze, words, parameters.concentrations, finite, kept), data
        )
        return state if self.states.num_states is None else replace(state, gaze=gaze)

    def _with_concentrations(self, concentrations: Mapping[str, ArrayLike]) -> Self:
        """The model with these concentrations in place of its own."""
        model = self
        for name, value in concentrations.items():
            if name == "state_stickiness":
                value = jnp.full(self.states.num_groups, value, float)
            model = eqx.tree_at(partial(_place_of, name), model, value, is_leaf=lambda leaf: leaf is None)
        return model

    def _with_learned(self, concentrations: Mapping[str, ArrayLike]) -> Self:
        """The model at a state's or draw's values of the concentrations that it learns."""
        return self._with_concentrations(
            {name: value for name, value in concentrations.items() if name in self.hyperpriors}
        )

    def _learned(self) -> dict[str, Any]:
        values = {name: _place_of(name, self) for name in self.hyperpriors}
        return {name: value[0] if name == "state_stickiness" else value for name, value in values.items()}


def _place_of(name: str, model: Assembly) -> Any:
    if name == "state_stickiness":
        return model.states.stickiness
    part = (
        model.emissions
        if name == "mean_precision"
        else model.states
        if name in GAZE_CONCENTRATIONS
        else model.topics
    )
    return getattr(part, name)
