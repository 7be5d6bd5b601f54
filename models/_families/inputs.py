"""What a family may read beside a point, and the row in which it gets both."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from gazezoo.models import Channel, InputError, Sequences
from gazezoo.models.toolkit.checks import require_count


def as_names(given: Any) -> tuple[str, ...]:
    """Return one column's name, or a list of them, as a tuple."""
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"Expected the name of a column, or a list of different ones, not {given!r}.")
    return names


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What a family's points depend on, beside their component. `Family.inputs` returns one.

    A point's inputs are one vector: the previous point, the one before it and so on, and then the
    columns in the order given. Points from before the start of a sequence are NaN.

    Attributes:
        lags: How many earlier points of the sequence. Steps without one are passed over.
        columns: Names in `Sequences.columns`, each with its number of features.
    """

    lags: int = 0
    columns: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("lags", self.lags, 0)
        if not isinstance(self.columns, Mapping):
            raise InputError(f"columns must map each name to its number of features, not {self.columns!r}.")
        for name, width in self.columns.items():
            require_count(f"The number of features of the column {name}", width)

    @classmethod
    def of(cls, data: Sequences, names: Iterable[str], lags: int = 0) -> Self:
        """Return the inputs with these columns of the data. One that they lack is refused when it is read."""
        widths = {name: data.columns[name].shape[-1] if name in data.columns else 1 for name in names}
        return cls(lags=lags, columns=widths)

    def names(self, num_features: int) -> tuple[str, ...]:
        """Return a name for each input. Those of a lag or a column with several features are numbered."""
        widths = {f"lag_{lag + 1}": num_features for lag in range(self.lags)} | dict(self.columns)
        return tuple(f"{k}_{at + 1}" if size > 1 else k for k, size in widths.items() for at in range(size))

    def __bool__(self) -> bool:
        return bool(self.lags or self.columns)

    def size(self, num_features: int) -> int:
        """The length of a point's inputs."""
        return self.lags * num_features + sum(self.columns.values())

    def split(self, row: Float[Array, "*batch row"]) -> tuple[Array, Array]:
        """A row as its point and its inputs."""
        num_features = (row.shape[-1] - self.size(0)) // (self.lags + 1)
        return row[..., :num_features], row[..., num_features:]


def rows_of(inputs: Inputs, channel: Channel, data: Sequences) -> Float[Array, "items row"]:
    """Return each point, followed by its inputs. A sequence is whole on its device, so none is fetched."""
    if not inputs:
        return channel.values
    for name, width in inputs.columns.items():
        if data.channel(name).values.shape[1:] != (width,):
            raise InputError(
                f"The emissions read the column {name!r}, of {width} features, and these data have no such "
                f"column. Add it with data.with_columns({name}=...)."
            )
    points, position = channel.values, channel.timeline.position[:, None]
    earlier = (
        jnp.where(position >= lag, jnp.roll(points, lag, 0), jnp.nan) for lag in range(1, inputs.lags + 1)
    )
    columns = (jnp.asarray(data.column(name))[channel.step] for name in inputs.columns)
    return jnp.concatenate([points, *earlier, *columns], -1)
