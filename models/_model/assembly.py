"""A process and its streams, and what a sampler does to all of them alike."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
from jaxtyping import Array, Int

from gazezoo.models import (
    AbstractStream,
    Capacity,
    ChainState,
    InputError,
    Labels,
    Level,
    Parameters,
    PhaseProcess,
    Sequences,
    Start,
)
from gazezoo.models._part import Part, require_channel
from gazezoo.models._sequences import require_sequences
from gazezoo.models.toolkit.checks import is_traced, require_choice

_USUAL_AXES = "states", "components", "topics"


class Assembly(eqx.Module):
    """The parts of a model. The streams are independent of each other given the phases.

    Attributes:
        phases: The law of the phases.
        streams: By the name of the channel that each explains.
    """

    phases: PhaseProcess
    streams: dict[str, AbstractStream]

    @property
    def num_phases(self) -> int:
        return self.phases.num_phases

    @property
    def num_groups(self) -> int:
        """How many groups of sequences the model tells apart."""
        return max(part.num_groups for part in self.parts.values())

    @property
    def parts(self) -> dict[str, Part]:
        """The phases, and then the streams in the order of their names."""
        return {"phases": self.phases, **dict(sorted(self.streams.items()))}

    def streams_in(self, data: Sequences) -> list[AbstractStream]:
        """Return the streams of which these data have any values, in the order of their names."""
        return [self.streams[name] for name in sorted(self.streams) if data.has(name)]

    def stream(self, name: str | None, kind: type = AbstractStream) -> Any:
        """Return the stream of this name, or for None the model's only one of this kind."""
        if name is None and len(own := [k for k, x in self.streams.items() if isinstance(x, kind)]) != 1:
            choice = f"Name one of {', '.join(own)} with stream=." if own else "This move needs one."
            raise InputError(f"The model has {len(own)} streams of {kind.__name__}. {choice}")
        require_choice("stream", name := name or own[0], self.streams)
        return self.streams[name]

    def map_streams(self, change: Callable[[Any], AbstractStream]) -> Self:
        """Return the model with each stream changed by this function."""
        return replace(self, streams={name: change(stream) for name, stream in self.streams.items()})

    def _learning(self) -> dict[str, tuple[AbstractStream, str]]:
        """Return the stream of each learned concentration, and what the stream calls it."""
        return {x.qualify(k): (x, k) for _, x in sorted(self.streams.items()) for k in sorted(x.hyperpriors)}

    @property
    def hyperpriors(self) -> dict[str, tuple[float, float]]:
        """The Gamma (shape, rate) of each learned concentration, stickiness and `mean_precision`."""
        return {name: stream.hyperpriors[own] for name, (stream, own) in self._learning().items()}

    def learned(self) -> dict[str, Any]:
        """Return the model's own values of the concentrations that it learns."""
        return {name: stream.concentrations()[own] for name, (stream, own) in self._learning().items()}

    def at(self, concentrations: Mapping[str, Any]) -> Self:
        """Return the model at a state's or a draw's values of the concentrations that it learns."""
        given = [(*owner, concentrations[k]) for k, owner in self._learning().items() if k in concentrations]
        return self.map_streams(lambda x: x.at({own: value for owner, own, value in given if owner is x}))

    def levels(self, start: Start | None = None) -> dict[str, Level]:
        """Return every stream's kinds of label, by their names."""
        return {level.name: level for part in self.parts.values() for level in part.levels(start)}

    def capacity(self, given: Capacity | None = None, start: Start | None = None) -> Capacity:
        """Return each level's size: as the model fixes it, as it is `given`, or else as suits the start."""
        if not isinstance(given, Capacity | None):
            raise InputError(f"capacity must be a Capacity, such as Capacity(states=20), not {given!r}.")
        plain, sizes = self.levels(), dict(given or {})
        # Beside given sizes the rest keep their plain defaults, unless the start needs more.
        levels = [
            plain[k] if given and x.first <= plain[k].slots else x for k, x in self.levels(start).items()
        ]
        known = {*_USUAL_AXES, *(one.axis for one in levels), *(f"{one.noun}s" for one in levels)}
        for axis in sizes:
            require_choice("capacity", axis, known)
        chosen = {one.axis: sizes.get(one.axis, sizes.get(f"{one.noun}s", one.slots)) for one in levels}
        return Capacity(**{one.axis: chosen[one.axis] if one.is_open else one.slots for one in levels})

    def capacity_of(self, state: ChainState) -> Capacity:
        """Return the sizes of a state's arrays."""
        sizes = {name: x.sizes(state.of(x).kept) for name, x in self.streams.items()}
        return Capacity(**{x.axis: sizes[x.stream][x.noun] for x in self.levels().values()})

    def _map_kept(self, state: ChainState, change: Callable[[AbstractStream], Any]) -> ChainState:
        own = {name: change(x) for name, x in self.streams.items() if x.levels() and name in state.parts}
        return replace(state, parts=state.parts | own)

    def grow(self, state: ChainState, capacity: Capacity) -> ChainState:
        """Return the same state with free slots appended."""
        return self._map_kept(state, lambda x: x.grow(state.parts[x.name], x.own_sizes(capacity)))

    def forget_empty_slots(self, state: ChainState, data: Sequences) -> ChainState:
        """Return the state as the infinite model has it, with only the total weight of its empty slots."""
        if state.finite:
            return state
        return self._map_kept(state, lambda x: x.forget_empty_slots(state.of(x), data))

    def collapse(self, parameters: Parameters, labels: Labels, data: Sequences, finite: bool) -> ChainState:
        """Return the state of a chain, without what it integrates out."""
        kept = {x.name: x.kept(parameters.parts[x.name]) for x in (self.phases, *self.streams_in(data))}
        parts = {name: own for name, own in kept.items() if own}
        return self.forget_empty_slots(ChainState(labels, parts, parameters.concentrations, finite), data)

    def count_in_use(self, state: ChainState, data: Sequences) -> dict[str, Int[Array, ""]]:
        """Return how many slots of each level are in use, under names such as "num_states"."""
        each = ((stream, level) for stream in self.streams_in(data) for level in stream.levels())
        return {
            f"num_{level.axis}": (x.occupancy(level.noun, state.of(x), data) > 0).sum() for x, level in each
        }

    def check_data(
        self, data: Sequences, *, values: bool = True, unknown_groups: bool = False, whole: bool = False
    ) -> None:
        """Raise an `InputError` for data that the model cannot describe.

        Unless they must be `whole`, they may lack the gaze or the words. Without `values`, only shapes count.
        """
        require_sequences(data)
        for name, stream in self.streams.items():
            if name != stream.usual_name:
                require_channel(name, data, f"The model observes {name}")
            if whole and not data.has(name):
                raise InputError(f"The model has {name}, and these data have none. Make a model for them.")
        covariates = [name for part in self.parts.values() for name in part.covariates]
        for name in {"gaze", "words"}.difference(self.streams, covariates):
            if data.has(name):
                raise InputError(f"These data have {name}, and the model has none. Make a model for them.")
        for part in (self.phases, *self.streams_in(data)):
            part.check_data(data, values)
        if 1 < self.num_groups < data.num_groups:
            raise InputError(f"The model has {self.num_groups} groups, and the data have {data.num_groups}.")
        needs_groups = self.num_groups > 1 and not unknown_groups
        if needs_groups and not is_traced(data.group) and -1 in data.group.tolist():
            raise InputError("Some sequences have the unknown group, -1. They can only be scored.")
