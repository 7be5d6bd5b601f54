"""A model's unknowns: labels, a chain's state and explicit parameters, with their sizes and their start."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_choice, require_count

if TYPE_CHECKING:
    from gazezoo.models._part import Part


def _entry(owner: object, entries: Mapping[str, Any], name: str) -> Any:
    if name not in entries:
        raise AttributeError(f"This {type(owner).__name__} has no {name!r}. It has {', '.join(entries)}.")
    return entries[name]


class Capacity(Mapping[str, int]):
    """Array sizes, such as `Capacity(states=20, components=8, topics=40)`. What is left out has its default.

    A size holds for every stream with such labels, unless one has its own, as in `left_states=30`. The sizes
    do not limit the model: a sweep that might need more says so in its `overflow` flags.
    """

    def __init__(self, **sizes: int) -> None:
        self._sizes = {axis: require_count(f"The capacity for {axis}", size) for axis, size in sizes.items()}

    def __getitem__(self, axis: str) -> int:
        return self._sizes[axis]

    def __getattr__(self, axis: str) -> Any:
        return _entry(self, vars(self).get("_sizes", {}), axis)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return f"Capacity({', '.join(f'{axis}={size}' for axis, size in self.items())})"


class _Named(dict[str, Any]):
    """A dict that is a pytree of its own type, and whose entries are also attributes."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_with_keys(
            cls,
            lambda self: ([(jax.tree_util.DictKey(k), self[k]) for k in sorted(self)], tuple(sorted(self))),
            lambda names, values: cls(zip(names, values, strict=True)),
        )

    def __getattr__(self, name: str) -> Any:
        return _entry(self, self, name)

    def _replace(self, **entries: Any) -> Self:
        """Return a copy with these entries, as a named tuple does."""
        return type(self)(self, **entries)


class Labels(_Named):
    """Slots, numbered from 0, by name: `phase` for each step, and each stream's for each of its items.

    The stream `gaze` has `state` and `component`, which is numbered within its state, and `words` has
    `topic`. Any other stream's name comes first, as in `left_state`.
    """


class Overflow(_Named):
    """For each axis of a `Capacity`, whether it was too small. While none is, a result is exact."""

    def anywhere(self) -> Array:
        """Return whether any was too small."""
        return jnp.array([False, *map(jnp.any, self.values())]).any()

    def union(self, other: "Overflow") -> "Overflow":
        return self._replace(**{axis: flag | self.get(axis, False) for axis, flag in other.items()})


class PartState(eqx.Module):
    """What one part of a model sees of a chain's state.

    Attributes:
        labels: `phase`, and the part's own under their plain names, such as `state`.
        kept: Those of its parameters that are not integrated out.
        finite: Whether this is a state of the weak limit.
    """

    labels: Labels
    kept: Any
    finite: bool = eqx.field(static=True, default=False)


class ChainState(eqx.Module):
    """All that a sampler keeps between moves. Every other parameter is integrated out.

    A part's name stands for its entry of `parts`, both in `state.gaze` and in `replace(state, gaze=...)`.

    Attributes:
        labels: Those of the phases and of every stream.
        parts: What each part keeps: `SharedStates`, `SharedTopics`, or a dict of its learned parameters.
        concentrations: The current values of those that the model learns.
        finite: Whether this is a state of the weak limit, which `BlockedGibbs` samples.
    """

    labels: Labels
    parts: dict[str, Any]
    concentrations: dict[str, Float[Array, ""]]
    finite: bool = eqx.field(static=True)

    def __init__(
        self,
        labels: Labels,
        parts: dict[str, Any],
        concentrations: dict[str, Any],
        finite: bool = False,
        **new: Any,
    ) -> None:
        if unknown := new.keys() - parts.keys():
            raise InputError(f"The state has no part {min(unknown)!r}. It has {', '.join(parts)}.")
        self.labels, self.parts = labels, parts | new
        self.concentrations, self.finite = concentrations, finite

    def __getattr__(self, name: str) -> Any:
        return _entry(self, vars(self).get("parts", {}), name)

    def of(self, part: "Part") -> PartState:
        """Return what this part sees of the state."""
        return PartState(part.own_labels(self.labels), self.parts.get(part.name, {}), self.finite)

    def updated(self, part: "Part", own: PartState) -> Self:
        """Return the state with this part's labels and kept parameters replaced."""
        labels = self.labels._replace(**{level.name: own.labels[level.noun] for level in part.levels()})
        return replace(self, labels=labels, parts=self.parts | ({part.name: own.kept} if own.kept else {}))


class Parameters(eqx.Module):
    """One draw of every parameter, as `draw_parameters` and a model's `simulate` return it.

    Attributes:
        parts: By the name of the part, which also works as an attribute. `States` have `log_transitions`,
            `log_component_weights` and `components`, and `Topics` have `log_topic_weights` and `log_words`.
            Other parts have a dict. That of Markov phases has `log_transitions`, from the start (row 0)
            or a phase (row p + 1), to a phase.
        concentrations: The values of those that the model learns.
    """

    parts: dict[str, Any]
    concentrations: dict[str, Float[Array, ""]]

    def __getattr__(self, name: str) -> Any:
        return _entry(self, vars(self).get("parts", {}), name)


class Draw(NamedTuple):
    """`parameters`, with the `labels` that were drawn from them before any collapsed move."""

    parameters: Parameters
    labels: Labels


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the labels are set before the first sweep. Every stream of a kind follows the same settings.

    Attributes:
        states: How many states there are at first. For a `DPMixture`, how many clusters.
        components: How many components each has, assigned at random. A model without mixtures has 1.
        topics: How many topics there are. A kernel that splits topics and is given no `Start` at all
            begins from 12, and for `HDPTopics` by "sequences".
        states_by: "kmeans" or "random".
        phases_by: "stretches" cuts each sequence into equal parts, one for each phase in order.
            For phases that recur, "clusters" groups runs of steps by their words and state
            transitions, and "random" gives each run a random phase.
        run_length: The steps in such a run. Keep it well below the length of a phase.
        topics_by: "random" gives each phrase a random topic. "sequences" clusters whole sequences by their
            words, and gives each cluster a topic.
    """

    states: int = 10
    components: int = 1
    topics: int = 28
    states_by: str = "kmeans"
    phases_by: str = "stretches"
    run_length: int = 10
    topics_by: str = "random"

    def __post_init__(self) -> None:
        for name in ("states", "components", "topics", "run_length"):
            require_count(f"The start's {name}", getattr(self, name))
        require_choice("states_by", self.states_by, ("kmeans", "random"))
        require_choice("phases_by", self.phases_by, ("stretches", "clusters", "random"))
        require_choice("topics_by", self.topics_by, ("random", "sequences"))
