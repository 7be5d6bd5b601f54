"""What a model asks of a stream."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import Channel, InputError, Labels, PartState, PhaseProcess, Sequences, Start
from gazezoo.models._part import Part, require_channel
from gazezoo.models.toolkit.checks import require_number
from gazezoo.models.toolkit.clustering import distinct, pairs, same
from gazezoo.models.toolkit.metropolis import MoveInfo


class HiddenChain(NamedTuple):
    """The evidence of a stream whose first level is a Markov chain. Scores filter it with the phases.

    Attributes:
        log_transitions: From the start (row 0) or a state (row k + 1), under the phase of the later item.
        log_evidence: The log density of each item in each state.
        step: That of each item. A step has at most one, and the chain passes over steps with none.
        regime: Which of the matrices lead into each item. By default they go by the sequence's group.
    """

    log_transitions: Float[Array, "regimes phases states+1 states"]
    log_evidence: Float[Array, "items states"]
    step: Int[Array, " items"]
    regime: Int[Array, " items"] | None = None


class LabelStep(NamedTuple):
    """What the Gibbs move gives a stream, both before and after it draws the phases.

    Attributes:
        key: The same both times, so that both can make the same slices.
        parameters: The stream's, newly drawn.
        labels: The present phases and the stream's present labels.
        slice_cap: That of the beam sampler. 0 means the weak limit, which has no slices.
    """

    key: PRNGKeyArray
    parameters: Any
    labels: Labels
    slice_cap: float


class AbstractStream(Part):
    """Explains one channel of the data, given the phases. `States`, `Topics` and `Observed` are streams.

    For a distribution that depends on the phase alone, subclass `Stream`, which writes all of this for you.
    Subclass this for labels of your own. Beside the abstract methods, such a stream writes `levels` and the
    methods under "With labels". They get and return labels under the levels' nouns.

    Attributes:
        name: The channel that it explains. `compose` sets this and the next three.
        num_phases: The model's.
        num_features: The channel's width.
        hyperpriors: The Gamma (shape, rate) of each concentration that it learns.
        observes_words: Whether its values are the numbers of words.
    """

    name: str = eqx.field(static=True, default="", kw_only=True)
    num_phases: int = eqx.field(static=True, default=0, kw_only=True)
    num_features: int = eqx.field(static=True, default=0, kw_only=True)
    hyperpriors: dict[str, tuple[float, float]] = eqx.field(default_factory=dict, kw_only=True)
    observes_words: ClassVar[bool] = False

    @abc.abstractmethod
    def log_evidence(
        self, parameters: Any, data: Sequences, new: bool = False
    ) -> Float[Array, "steps phases"] | HiddenChain:
        """Return each step's log density in each phase with its labels summed out, or else its chain.

        `new` says that any parameters which belong to single sequences are not those of these.
        """

    @abc.abstractmethod
    def simulate_channel(
        self, key: PRNGKeyArray, parameters: Any, labels: Labels, data: Sequences, known: int = 0
    ) -> Channel:
        """Return its channel with new values, given the labels. In a forecast, the first are `known`."""

    def bind(self, name: str, num_phases: int, data: Sequences) -> Self:
        """Return the stream for this channel, with the sizes and the defaults that follow from the data."""
        values = require_channel(name, data, f"The stream {name} observes the column of that name").values
        if not data.has(name):
            raise InputError(f"The column {name} has no values.")
        if values.ndim == 1 and not self.observes_words:
            raise InputError(
                f"{name} holds words, so its stream must be Topics(...), not {type(self).__name__}."
            )
        width = 0 if self.observes_words else values.shape[1]
        return self.updated(name=name, num_phases=num_phases, num_features=width)

    def check_data(self, data: Sequences, values: bool = True) -> None:
        super().check_data(data, values)
        shape = data.channels[self.name].values.shape
        if not self.observes_words and shape[1:] != (self.num_features,):
            raise InputError(
                f"The model's {self.name} has {self.num_features} features, and the data's {shape[-1]}."
                + (" Are they transposed?" if shape[0] == self.num_features else "")
            )

    def guide_phases(self, name: str, phases: PhaseProcess, data: Sequences) -> PhaseProcess:
        """Return the process with any anchors that this stream brings. It is called before `bind`."""
        return phases

    # With concentrations that can be learned.

    def concentrations(self) -> dict[str, Any]:
        """Return the value of each that can be learned."""
        return {}

    def at(self, concentrations: Mapping[str, Any]) -> Self:
        """Return the stream at these values, unchecked."""
        return self.updated(**concentrations)

    def hyperparameters(self) -> tuple[str, ...]:
        return tuple(self.concentrations())

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        stream = super().with_settings({name: require_number(name, value) for name, value in values.items()})
        return stream.updated(hyperpriors={k: x for k, x in self.hyperpriors.items() if k not in values})

    def learning(self, hyperpriors: Mapping[str, tuple[float, float]]) -> Self:
        """Return the stream that learns just these, each under a Gamma prior of this (shape, rate)."""
        return self.updated(hyperpriors=dict(hyperpriors))

    def update_concentrations(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int
    ) -> tuple[Any, dict[str, Array], MoveInfo]:
        """Return the kept parameters and the learned concentrations, after so many steps on each."""
        return state.kept, {}, MoveInfo.of()

    # With labels.

    def first_state(
        self, key: PRNGKeyArray, start: Start, sizes: Mapping[str, int], finite: bool, data: Sequences
    ) -> tuple[dict[str, Array], Any]:
        """Return the labels and the kept parameters with which a chain begins."""
        return {}, self.placeholder(sizes)

    def phase_evidence(self, step: LabelStep, data: Sequences) -> Any:
        """Return (steps, phases) log weights for the Gibbs draw of the phases."""
        return self.log_evidence(step.parameters, data)

    def draw_labels(self, step: LabelStep, phase: Array, data: Sequences) -> tuple[Labels, MoveInfo]:
        """Return its next labels, given the new `phase` of each step."""
        return step.labels, MoveInfo.of()

    def simulate_labels(self, key: PRNGKeyArray, parameters: Any, given: Labels, data: Sequences) -> Labels:
        """Return the `given` labels with the rest drawn: the levels that they lack, and where they are -1.

        A label that equals the capacity has fallen beyond the arrays.
        """
        return given

    def decode(
        self, parameters: Any, phases: Float[Array, "steps phases"], chain: Array | None, data: Sequences
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return its likeliest labels, and the (items, slots) probabilities of each outermost level.

        It is given the probabilities of the phases, and those of its `HiddenChain` if it has one.
        """
        return {}, {}

    def sizes(self, kept: Any) -> dict[str, int]:
        """Return the slots that these kept parameters have for each level."""
        return {}

    def grow(self, kept: Any, sizes: Mapping[str, int]) -> Any:
        """Return the kept parameters with free slots appended."""
        return kept

    def forget_empty_slots(self, state: PartState, data: Sequences) -> Any:
        """Return the kept parameters with only the total weight of the empty slots."""
        return state.kept

    def restricted(self, parameters: Any, allowed: Mapping[str, Any]) -> Any:
        """Return the parameters with no weight beyond the arrays, or in slots that are not `allowed`."""
        return parameters

    def for_new_sequences(self, key: PRNGKeyArray, parameters: Any, data: Sequences) -> Any:
        """Return the parameters with those that belong to single sequences drawn anew, for `simulate`."""
        return parameters

    def default_moves(self) -> tuple[str | Callable[..., Any], ...]:
        """Return the moves that suit it: functions that take `stream=`, or names of built-in moves."""
        return ()

    def default_start(self, start: Start) -> Start:
        """Return the start that suits its default moves, for a kernel that is given none."""
        return start

    def events(self, labels: Labels, start: Start, data: Sequences) -> tuple[Any, Any, np.ndarray] | None:
        """Return what `Start(phases_by="clusters")` counts: steps, outcomes, and their distributions."""
        return None

    def summary_statistics(self, states: PartState, values: np.ndarray, data: Sequences) -> dict[str, Any]:
        """Return what the testing kit watches in a batch of states and values, whichever slot holds what.

        Under the name of a concentration it may give the name of the statistic that says most about it.
        """
        found: dict[str, Any] = {}
        phase = states.labels.phase[:, np.asarray(data.channels[self.name].step)]
        for noun, labels in ((level.noun, states.labels[level.noun]) for level in self.levels()):
            found |= {f"{noun}s": distinct(labels), f"pairs in a {noun}": pairs(same(labels))}
            found[f"pairs in a {noun} and phase"] = pairs(same(labels), same(phase))
        return found

    # What follows needs no replacing.

    def occupancy(self, noun: str, state: PartState, data: Sequences) -> Int[Array, "..."]:
        """Return how many items each slot of a level has, with any outer level as a first axis."""
        within = next(level.within for level in self.levels() if level.noun == noun)
        nouns, sizes = [noun] if within is None else [within, noun], self.sizes(state.kept)
        shape, labels = tuple(sizes[one] for one in nouns), (state.labels[one] for one in nouns)
        return data.channels[self.name].items.count(shape, *labels)

    def info(self, *outcome: Any, **overflow: Bool[Array, ""]) -> MoveInfo:
        """Return `MoveInfo.of` the outcome, with overflow flags that are given by the levels' nouns."""
        return MoveInfo.of(
            *outcome, **{one.axis: overflow.get(one.noun, jnp.array(False)) for one in self.levels()}
        )

    def by_step(self, by_item: Float[Array, "items phases"], data: Sequences) -> Float[Array, "steps phases"]:
        """Return the sums of the items' terms at each step."""
        if (channel := data.channels[self.name]).is_complete:
            return by_item
        return jax.ops.segment_sum(by_item, channel.step, data.num_steps, indices_are_sorted=True)
