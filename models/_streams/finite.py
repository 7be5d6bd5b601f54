"""A stream with a fixed number of states, which follow a process as the phases do."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro import handlers

from gazezoo import models
from gazezoo.models import Channel, Estimate, InputError, Labels, Level, PartState, Sequences, Start
from gazezoo.models._model.validation import validate_process
from gazezoo.models._parametric import Values
from gazezoo.models._part import Terms
from gazezoo.models._phases.process import PhaseProcess
from gazezoo.models._streams.base import AbstractStream, HiddenChain, LabelStep
from gazezoo.models._streams.observed import Observed
from gazezoo.models.toolkit import clustering, emissions
from gazezoo.models.toolkit.checks import is_traced
from gazezoo.models.toolkit.families import build_family
from gazezoo.models.toolkit.metropolis import MoveInfo, take
from gazezoo.models.toolkit.paths import NodeChain
from gazezoo.models.toolkit.random import categorical, subkey, uniform

_OF_PROCESS = "process."
_LONGEST_WINDOW = 32.0
_BUILT_IN = models.MarkovPhases, models.SemiMarkovPhases, models.LogisticPhases
"""These need no trial run, and allow any path."""


def _of_process(values: Values) -> Values:
    return {k.removeprefix(_OF_PROCESS): x for k, x in values.items() if k.startswith(_OF_PROCESS)}


def _joined(by_phase: Iterable[Values]) -> Values:
    """Return the process's values in each phase as the stream's."""
    each = list(by_phase)
    return {_OF_PROCESS + name: jnp.stack([own[name] for own in each]) for name in each[0]}


def _running_sums(points: Float[Array, "n coordinates"], width: Array) -> Float[Array, "n coordinates"]:
    """Return the standardised points summed over a window around each. NaN counts as the mean."""
    units = jnp.nan_to_num((points - jnp.nanmean(points, 0)) / jnp.nanstd(points, 0), posinf=0, neginf=0)
    sums, whole = jnp.pad(jnp.cumsum(units, 0), [(1, 0), (0, 0)]), width.astype(jnp.int32)
    ends = jnp.arange(len(points)) + whole // 2 + 1
    return sums[ends.clip(max=len(points))] - sums[(ends - whole).clip(min=0)]


class FiniteStates(AbstractStream):
    """Rows of numbers from a fixed number of hidden states, which follow any `PhaseProcess`.

    Each phase of the model has its own parameters of the process, which stand under names such as
    "process.stay", with the phases as their first axis. A row of NaN has a state and tells nothing of it.
    The process passes over a step at which the channel has no row, and `gazezoo.fit` leaves no such step.

    Examples:
        >>> from gazezoo.models import MarkovPhases, compose
        >>> data = Sequences.from_arrays(columns={"eeg": np.random.default_rng(0).normal(size=(4, 50, 3))})
        >>> list(compose(data, phases=2, eeg=FiniteStates(MarkovPhases(4), "diagonal")).levels())
        ['eeg_state']

    Attributes:
        process: Its phases are the states. It can have no anchors and no end. Under several phases of the
            model, it must have one node for each state.
        emissions: A family or its name. By default Gaussian, or categorical for areas of interest.
    """

    usual_name: ClassVar[str] = "gaze"
    process: PhaseProcess
    emissions: Any = None

    @property
    def takes_padding(self) -> bool:  # type: ignore[override]
        return self.process.takes_padding

    @property
    def num_states(self) -> int:
        return self.process.num_phases

    @property
    def num_groups(self) -> int:
        return self.process.num_groups

    @property
    def covariates(self) -> tuple[str, ...]:  # type: ignore[override]
        return *self.process.covariates, *self.emissions.inputs().columns

    def bind(self, name: str, num_phases: int, data: Sequences) -> Self:
        if not isinstance(self.process, PhaseProcess):
            raise InputError(f"FiniteStates needs a process, such as MarkovPhases(3), not {self.process!r}.")
        bound, process = super().bind(name, num_phases, data), self.process.bind(data)
        if process.is_anchored or process.has_end:
            raise InputError(f"The process of {name} has anchors or an end, which only the phases can have.")
        has_nodes = len(process.phase_of_node()) > process.num_phases
        if num_phases > 1 and (has_nodes or (process.has_own_update and not process.takes_padding)):
            raise InputError(
                f"The states of {name} can follow a {type(process).__name__} only with phases=1. Under "
                "several, a process needs one node a state, and takes_padding if it has its own update."
            )
        if type(process) not in _BUILT_IN:
            validate_process(process, data)
        given = {} if self.emissions is None else {"emissions": self.emissions}
        return bound.updated(process=process, emissions=build_family(bound._present(data), name, given, {}))

    def check_data(self, data: Sequences, values: bool = True) -> None:
        super().check_data(data, values)
        self.process.check_data(data, values)
        if values and not any(map(is_traced, jax.tree.leaves(data))):
            present = self._present(data)
            emissions.check_points(self.emissions, present.channels[self.name], present)

    def levels(self, start: Start | None = None) -> tuple[Level, ...]:
        return (Level(self.name, "state", self.label("state"), self.num_states, self.num_states, False),)

    def sizes(self, kept: Values) -> dict[str, int]:
        return {"state": self.num_states}

    # The stream is a model in itself: its process, with an `Observed` that takes the states for phases.

    @property
    def _observed(self) -> Observed:
        sizes: dict[str, Any] = {"num_phases": self.num_states, "num_features": self.num_features}
        return Observed(self.emissions, name=self.name, **sizes)

    def _present(self, data: Sequences) -> Sequences:
        """Return the data without the channel's rows of NaN. It runs on the host."""
        channel = data.channels[self.name]
        if (kept := ~np.isnan(np.asarray(channel.values)).all(1)).all():
            return data
        given = np.asarray(channel.values)[kept], np.asarray(channel.step)[kept], np.asarray(data.lengths)
        return data.with_channels(**{self.name: Channel.of(*given, categories=channel.categories)})

    def _by_item(self, data: Sequences) -> Sequences:
        """Return the data with the channel's items as their steps."""
        if (channel := data.channels[self.name]).is_complete:
            return data
        own = replace(channel, step=jnp.arange(channel.size), is_complete=True)
        columns = {k: replace(own, values=jnp.asarray(data.column(k))[channel.step]) for k in self.covariates}
        return replace(data, timeline=own.timeline, steps=own.items, channels=columns | {self.name: own})

    def _seen(self, data: Sequences) -> Sequences:
        """Return `_by_item`, with rows of NaN as padding. A family that reads earlier rows sees the gaps."""
        channel = (data := self._by_item(data)).channels[self.name]
        values = jnp.asarray(channel.values)
        real = channel.items.only_real(~jnp.isnan(values).all(1), False)
        if not self.emissions.inputs().lags:
            values = jnp.where(real[:, None], values, values[real.argmax()])
        seen = replace(channel, values=values, items=replace(channel.items, real=real))
        return data.with_channels(**{self.name: seen})

    def process_values(self, parameters: Values, phase: int = 0) -> Values:
        """Return those of the stream's parameters that its process has in one phase, by their own names."""
        return take(_of_process(parameters), phase)

    def _by_phase(self, key: Any, state: PartState, data: Sequences) -> Iterator[tuple[Any, Any, Sequences]]:
        """Yield the process's key, state and data in each phase. The other phases' items are its padding."""
        own, labels = self._by_item(data), Labels(phase=state.labels.get("state"))
        for number in range(self.num_phases):
            steps = own.steps
            if self.num_phases > 1 and "phase" in state.labels:
                inside = state.labels.phase[data.channels[self.name].step] == number
                steps = replace(steps, real=steps.only_real(inside, False))
            kept, own_key = self.process_values(state.kept, number), subkey(key, f"process {number}")
            yield own_key, PartState(labels, kept), replace(own, steps=steps)

    def _for_observed(self, state: PartState, data: Sequences) -> tuple[PartState, Sequences]:
        return PartState(Labels(phase=state.labels.get("state")), state.kept), self._seen(data)

    def log_terms(self, state: PartState, data: Sequences, weights: bool = True) -> Terms:
        def of_prior(name: str, law: Any) -> Array:
            return jnp.sum(law.log_prob(state.kept[_OF_PROCESS + name]))

        def of_states() -> Any:
            each = self._by_phase(jax.random.key(0), state, data)
            return sum(self.process.log_probability(x.kept, x.labels.phase, seen) for _, x, seen in each)

        priors = self.process.free_priors().items()
        terms: Terms = {self.qualify(_OF_PROCESS + k): partial(of_prior, k, law) for k, law in priors}
        *of_centres, of_points = self._observed.log_terms(*self._for_observed(state, data)).values()
        terms |= {self.qualify("centres"): term for term in of_centres}
        return terms | {self.label("state"): of_states, self.name: of_points}

    def draw_kept(
        self, key: PRNGKeyArray, sizes: Mapping[str, int], finite: bool, given: Mapping[str, Array]
    ) -> Values:
        each = (self.process.draw_kept(subkey(key, n), {}, finite, {}) for n in range(self.num_phases))
        return _joined(each) | self._observed.draw_kept(subkey(key, "centres"), {}, finite, {})

    def placeholder(self, sizes: Mapping[str, int]) -> Values:
        return _joined([self.process.placeholder({})] * self.num_phases) | self._observed.placeholder({})

    def kept(self, parameters: Values) -> Values:
        own = self.process.kept(_of_process(parameters))
        return {_OF_PROCESS + k: x for k, x in own.items()} | self._observed.kept(parameters)

    def complete(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, posterior: bool = False
    ) -> Values:
        each = (self.process.complete(*own, posterior) for own in self._by_phase(key, state, data))
        return _joined(each) | self._observed.complete(key, *self._for_observed(state, data), posterior)

    def draw_parameters(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int = 1
    ) -> tuple[Values, Values]:
        each = (self.process.draw_parameters(*own)[0] for own in self._by_phase(key, state, data))
        return _joined(each) | self._observed.draw_parameters(key, *self._for_observed(state, data))[0], {}

    def summed_out(self, data: Sequences, sizes: Mapping[str, int]) -> Values:
        scopes = (f"{self.name}.phase_{number + 1}" for number in range(self.num_phases))
        each = (handlers.scope(self.process.summed_out, prefix, ".")(data, {}) for prefix in scopes)
        return _joined(each) | self._observed.summed_out(data, {})

    # The labels.

    def _chains(self, parameters: Values, data: Sequences) -> NodeChain:
        """Return the process, with the phases as the second axis of its matrices."""
        own, phases = self._by_item(data), range(self.num_phases)
        each = [self.process.node_chain(self.process_values(parameters, number), own) for number in phases]
        return each[0]._replace(log_transitions=jnp.stack([one.log_transitions for one in each], 1))

    def _chain(self, parameters: Values, phase: Int[Array, " steps"], data: Sequences) -> NodeChain:
        """Return the process under these phases."""
        table, regime, nodes = self._chains(parameters, data)
        if self.num_phases > 1:
            first = 0 if regime is None else self.num_phases * regime
            regime = first + phase[data.channels[self.name].step]
        return NodeChain(table.reshape(-1, *table.shape[2:]), regime, nodes)

    def _fits(self, parameters: Values, data: Sequences) -> Float[Array, "items states"]:
        seen = self._seen(data)
        return seen.channels[self.name].items.only_real(self._observed.log_evidence(parameters, seen), 0)

    def log_evidence(self, parameters: Values, data: Sequences, new: bool = False) -> HiddenChain:
        chains, step = self._chains(parameters, data), data.channels[self.name].step
        evidence = chains.by_node(self._fits(parameters, data))
        return HiddenChain(chains.log_transitions, evidence, step, chains.regime)

    def phase_evidence(self, step: LabelStep, data: Sequences) -> Float[Array, "steps phases"]:
        (table, regime, _), state = self._chains(step.parameters, data), step.labels.state
        source = data.channels[self.name].timeline.source_row(state)
        return self.by_step(table[0 * state if regime is None else regime, :, source, state], data)

    def draw_labels(self, step: LabelStep, phase: Array, data: Sequences) -> tuple[Labels, MoveInfo]:
        channel, chain = data.channels[self.name], self._chain(step.parameters, phase, data)
        state = chain.draw(subkey(step.key, "state"), channel.timeline, self._fits(step.parameters, data))
        info = self.info()._replace(failed=channel.items.any(state < 0))
        return step.labels._replace(state=jnp.maximum(state, 0)), info

    def first_state(
        self, key: PRNGKeyArray, start: Start, sizes: Mapping[str, int], finite: bool, data: Sequences
    ) -> tuple[Values, Values]:
        """Half of all starts cluster the points, and half their running means, which show faint states."""
        channel, size = (seen := self._seen(data)).channels[self.name], self.num_states
        state = clustering.at_random(channel.timeline.uniform(subkey(key, "state")), size)
        if start.states_by == "kmeans":
            points = self.emissions.proposal_coordinates(emissions.rows(self.emissions, channel, seen))
            width = _LONGEST_WINDOW ** (uniform(subkey(key, "window")) ** 2)
            state = clustering.kmeans(subkey(key, "state"), _running_sums(points, width), size)
        if type(self.process) not in _BUILT_IN:
            values = self.process.complete(key, PartState(Labels(), self.process.placeholder({})), seen)
            state = self.process.draw_near(subkey(key, "allowed"), values, state, seen)
        given = self.emissions, channel, seen, channel.items.only_real(state, size), size
        centres = emissions.starting_centres(subkey(key, "centres"), *given)
        return {"state": state}, self.placeholder(sizes) | ({"centres": centres} if centres.size else {})

    def simulate_labels(
        self, key: PRNGKeyArray, parameters: Values, given: Labels, data: Sequences
    ) -> Labels:
        """A forecast gives the `node` of its past, which says more than the state."""
        timeline, chain = data.channels[self.name].timeline, self._chain(parameters, given.phase, data)

        def step(node: Array, here: tuple[Array, ...]) -> tuple[Array, Array]:
            is_first, regime, uniform_draw, known = here
            drawn = categorical(uniform_draw, chain.into(regime)[jnp.where(is_first, 0, node + 1)])
            return (jnp.where(known < 0, drawn, known),) * 2

        unknown, drawn = jnp.full(timeline.size, -1, jnp.int32), timeline.uniform(subkey(key, "state"))
        each = timeline.is_first, chain.regime, drawn, given.get("node", unknown)
        drawn, known = chain.phases_of(timeline.scan(step, jnp.int32(0), each)), given.get("state", unknown)
        return given._replace(state=drawn if "node" in given else jnp.where(known < 0, drawn, known))

    def simulate_channel(
        self, key: PRNGKeyArray, parameters: Values, labels: Labels, data: Sequences, known: int = 0
    ) -> Channel:
        channel, given = data.channels[self.name], (parameters, Labels(phase=labels.state), self._seen(data))
        drawn = self._observed.simulate_channel(key, *given, known).values
        return replace(channel, values=jnp.where(jnp.isnan(channel.values), jnp.nan, drawn))

    def decode(
        self, parameters: Values, phases: Float[Array, "steps phases"], chain: Array | None, data: Sequences
    ) -> tuple[Values, Values]:
        assert chain is not None
        chances = jax.ops.segment_sum(chain.T, self.process.phase_of_node(), self.num_states).T
        return {"state": chances.argmax(-1).astype(jnp.int32)}, {"state": chances}

    def estimates(self, parameters: Values, labels: Labels, data: Sequences) -> Iterator[Estimate]:
        for one in self._observed.estimates(parameters, labels, data):
            yield one._replace(axes=("state",))
        values = (self.process_values(parameters, number) for number in range(self.num_phases))
        each = (self.process.estimates(own, labels, data) for own in values)
        for same in zip(*each, strict=True):
            name = same[0].name.removeprefix("phase_").replace("_phase", "_state")
            axes = (axis and axis.replace("phase", "state") for axis in same[0].axes)
            stacked = np.array([one.values for one in same])
            yield same[0]._replace(name=name, axes=("phase", *axes), values=stacked)
