"""What a model asks of its phase process and of each of its streams."""

import abc
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro import handlers

from gazezoo.models import Channel, InputError, Labels, PartState, Sequences, Start
from gazezoo.models.toolkit.checks import require_choice
from gazezoo.models.toolkit.random import subkey

Terms = dict[str, Callable[[], Float[Array, ""]]]


class Level(NamedTuple):
    """One kind of label that a stream gives to each of its items.

    Attributes:
        stream: The stream's name.
        noun: What the stream calls the label, such as "state".
        name: What the whole model calls it, such as "left_state".
        slots: The default capacity.
        first: How many of them the start uses.
        is_open: Whether there may be any number, so that the capacity can grow.
        within: The noun of the level within each of whose labels these are numbered.
    """

    stream: str
    noun: str
    name: str
    slots: int
    first: int = 1
    is_open: bool = True
    within: str | None = None

    @property
    def axis(self) -> str:
        """Its name in a `Capacity`."""
        return f"{self.name}s"


class Estimate(NamedTuple):
    """One draw of a parameter, on its natural scale.

    Attributes:
        name: Within its part.
        axes: What its first axes run over: "group", "phase", "word", a level's noun, the same after "to_",
            or None. `gazezoo.fit` aligns the draws along them.
        values: In the order of the draw's slots.
        features: The names of the entries along its other axes, if they have any.
        prior: Its NumPyro prior, if that may show it to be an angle.
        inputs: The names of the entries along its last axis, if they are covariates.
    """

    name: str
    axes: tuple[str | None, ...]
    values: Any
    features: tuple[str, ...] = ()
    prior: Any = None
    inputs: tuple[str, ...] = ()


class Part(eqx.Module):
    """A pytree of hyperparameters, whose methods are pure.

    A chain keeps some of a part's parameters, and integrates the others out. Either is a dict of arrays
    or an Equinox module, and an empty dict if there are none.

    Attributes:
        covariates: The columns of the data that the part reads, and that nothing in the model explains.
        usual_name: Under this name, the part's labels and parameters need no prefix.
        takes_padding: Whether it sums only through `Items`, and so may be given padded data.
    """

    covariates: ClassVar[tuple[str, ...]] = ()
    usual_name: ClassVar[str | None] = None
    takes_padding: ClassVar[bool] = False
    if TYPE_CHECKING:
        name: str = eqx.field(kw_only=True, default="")
        num_phases: int
    else:
        # Equinox builds a module at each use of a method, which takes twenty times as long as most calls.
        __getattribute__ = object.__getattribute__

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass may sum in its own way, so it takes padding only if it says so itself."""
        super().__init_subclass__(**options)
        cls.takes_padding = vars(cls).get("takes_padding", False)

    @abc.abstractmethod
    def log_terms(self, state: PartState, data: Sequences, weights: bool = True) -> Terms:
        """Return a function for each of its variables, which gives the log density given the earlier ones.

        The keys name NumPyro sites: `qualify` of a kept parameter, the name of a level, and last a stream's
        own name for its data. Without `weights`, the priors of shared weights are left out.
        """

    @abc.abstractmethod
    def draw_kept(
        self, key: PRNGKeyArray, sizes: Mapping[str, int], finite: bool, given: Mapping[str, Array]
    ) -> Any:
        """Return what a chain keeps, from the prior. `sizes` has the slots of each level, by its noun.

        `given` has the values of earlier sites, under the names of `pack`, for later ones to depend on.
        """

    @abc.abstractmethod
    def complete(self, key: PRNGKeyArray, state: PartState, data: Sequences, posterior: bool = False) -> Any:
        """Return all parameters: the kept ones, and the rest from their prior or their `posterior`."""

    @abc.abstractmethod
    def draw_parameters(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int = 1
    ) -> tuple[Any, dict[str, Array]]:
        """Return all parameters after one exact step on their posterior, given the labels.

        The dict has any learned concentration that is updated on the way, by so many Metropolis `steps`.
        """

    @abc.abstractmethod
    def kept(self, parameters: Any) -> Any:
        """Return those of the parameters that a chain keeps."""

    @abc.abstractmethod
    def placeholder(self, sizes: Mapping[str, int]) -> Any:
        """Return valid kept parameters that need no key, and suit labels which are all in the first slot."""

    @abc.abstractmethod
    def estimates(self, parameters: Any, labels: Labels, data: Sequences) -> Iterator[Estimate]:
        """Yield what `fit.estimates` shows of one draw. It runs on the host."""

    @property
    def num_groups(self) -> int:
        """How many groups of sequences it tells apart."""
        return 1

    def levels(self, start: Start | None = None) -> tuple[Level, ...]:
        """Return its kinds of label, with the capacities that suit this start."""
        return ()

    def pack(self, values: Any) -> dict[str, Any]:
        """Return kept parameters, or all, as arrays and numbers under names that stored runs rely on."""
        return dict(values)

    def unpack(self, plain: Mapping[str, Any]) -> Any:
        """Return what `pack` was given."""
        return dict(plain)

    def summed_out(self, data: Sequences, sizes: Mapping[str, int]) -> Any:
        """Return all parameters of the weak limit, from continuous NumPyro sites."""
        raise InputError(f"To sum the labels out, {type(self).__name__} needs a summed_out method.")

    def hyperparameters(self) -> tuple[str, ...]:
        """Return the names that a model's `with_settings` takes without naming the part."""
        return ()

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        """Return the part with these settings, which may be traced."""
        for name in values:
            require_choice(f"setting of {self.name}:", name, self.hyperparameters())
        return self.updated(**values)

    def check_data(self, data: Sequences, values: bool = True) -> None:
        """Raise an `InputError` for data that it cannot describe. Without `values`, only shapes count."""
        for name in self.covariates:
            require_channel(name, data, f"{type(self).__name__} has the covariate {name!r}")

    def padded(self) -> Self:
        """Return the part for data whose sizes were rounded up, so that studies can share a compilation."""
        return self

    def cropped(self, parameters: Any, data: Sequences) -> Any:
        """Return parameters that the `padded` part drew, as they are for the data without padding."""
        return parameters

    # What follows needs no replacing.

    def updated(self, **fields: Any) -> Self:
        """Return a copy with these fields replaced, whatever its `__init__` takes."""
        new = object.__new__(type(self))
        vars(new).update(vars(self) | fields)
        return new

    def qualify(self, parameter: str) -> str:
        """Return the whole model's name for one of its parameters, such as "left.centres"."""
        return parameter if self.name == self.usual_name else f"{self.name}.{parameter}"

    def scope(self) -> Any:
        """Return a context in which NumPyro sites get the names that `qualify` gives."""
        return (
            nullcontext() if self.name == self.usual_name else handlers.scope(prefix=self.name, divider=".")
        )

    def label(self, noun: str) -> str:
        """Return the whole model's name for one of its labels or moves, such as "left_state"."""
        return noun if self.name == self.usual_name else f"{self.name}_{noun}"

    def own_key(self, key: PRNGKeyArray) -> PRNGKeyArray:
        """Return a key that no other part of this kind gets."""
        return key if self.name == self.usual_name else subkey(key, f"of {self.name}")

    def own_labels(self, labels: Labels) -> Labels:
        """Return the phases and those of its own labels that there are, under their nouns."""
        own = {level.noun: labels[level.name] for level in self.levels() if level.name in labels}
        return Labels(own, phase=labels.phase)

    def own_sizes(self, capacity: Mapping[str, int]) -> dict[str, int]:
        """Return the slots of each of its levels, by noun."""
        return {level.noun: capacity[level.axis] for level in self.levels()}


def require_channel(name: str, data: Sequences, reason: str) -> Channel:
    if name not in data.channels:
        found = f"only {', '.join(data.channels)}"
        raise InputError(
            f"{reason}, and of channels the data have {found}. Use data.with_columns({name}=...)."
        )
    return data.channels[name]
