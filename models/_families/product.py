"""Several families side by side, each over some of the features."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.handlers import scope

from gazezoo.models import InputError, Inputs, Sequences
from gazezoo.models._base.blocks import Blocks
from gazezoo.models._families.family import (
    CentredFamily,
    CentreLaw,
    Family,
    Members,
    Point,
    Scalar,
    require_features,
)
from gazezoo.models.toolkit.random import subkey

Parts = dict[str, Any]
Features = int | Sequence[int]


def feature_numbers(name: str, given: Any) -> tuple[int, ...]:
    if isinstance(given, slice) and given.stop is not None:
        given = range(given.start or 0, given.stop, given.step or 1)
    numbers = np.atleast_1d(given)
    if numbers.ndim != 1 or not len(numbers) or numbers.dtype.kind not in "iu" or numbers.min() < 0:
        raise InputError(f"The features of {name} must be numbers from 0, as in 2 or [0, 1], not {given!r}.")
    return tuple(numbers.tolist())


def _joined(centres: Mapping[str, Array], axis: int = 0) -> Array:
    """The parts' centres end to end, after so many leading axes."""
    flat = [x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])) for _, x in sorted(centres.items())]
    return jnp.concatenate(flat, -1).astype(float)


class _CentrePrior(NamedTuple):
    family: "Product"

    def sample(self, key: PRNGKeyArray) -> Array:
        return _joined(self.family._each(lambda part, key: part.draw_centre(key), self.family._keys(key)))

    def log_prob(self, value: Array) -> Array:
        return self.family._sum(lambda part, own: part.log_centre_prior(own), self.family._centres(value))


class Product(CentredFamily):
    """Parts that are independent given the component, each a family over some of the features.

    Each argument is `name=(family, features)`, and every feature belongs to one part. Components
    and statistics are dicts by name. At any step a part may be missing, with NaN in all its
    features, and the other parts still count.

    Examples:
        >>> from gazezoo.models import Categorical, Poisson
        >>> family = Product(area=(Categorical(4), 0), counts=(Poisson(jnp.ones(2), jnp.ones(2)), [1, 2]))
    """

    parts: dict[str, Family]
    features: tuple[tuple[str, tuple[int, ...]], ...] = eqx.field(static=True)
    allows_missing: ClassVar[bool] = True

    def __init__(self, **parts: tuple[Family, Features]) -> None:
        for name, part in parts.items():
            if not isinstance(part, tuple | list) or len(part) != 2 or not isinstance(part[0], Family):
                raise InputError(
                    f"The part {name} must be a pair, such as (Categorical(4), [2]), not {part!r}."
                )
        self.parts = {name: parts[name][0] for name in sorted(parts)}
        self.features = tuple((name, feature_numbers(name, parts[name][1])) for name in sorted(parts))
        used = sorted(number for _, numbers in self.features for number in numbers)
        if not used or used != list(range(len(used))):
            raise InputError(f"Each feature from 0 must be in exactly one part, and the parts have {used}.")
        self.inputs()

    @property
    def is_conjugate(self) -> bool:  # type: ignore[override]
        return all(part.is_conjugate for part in self.parts.values())

    @property
    def _num_features(self) -> int:
        return sum(len(numbers) for _, numbers in self.features)

    def for_channel(self, data: Sequences, channel: str) -> Family:
        whole, parts = data.channels[channel], {}
        require_features(np.asarray(whole.values), self._num_features)
        for name, numbers in self.features:
            own = replace(whole, values=whole.values[:, np.array(numbers)], names=(), origin=())
            alone = replace(data, channels=data.channels | {channel: own})
            parts[name] = self.parts[name].for_channel(alone, channel)
        bound: Family = eqx.tree_at(lambda x: x.parts, self, parts)
        return bound

    def inputs(self) -> Inputs:
        each = [part.inputs() for part in self.parts.values()]
        columns = {name: width for own in each for name, width in own.columns.items()}
        if any(columns[name] != width for own in each for name, width in own.columns.items()):
            raise InputError("Two parts read one column, and disagree on its number of features.")
        return Inputs(lags=max(own.lags for own in each), columns=columns)

    def check(self, points: Float[np.ndarray, "n features"]) -> None:
        require_features(points, self._num_features)
        for name, numbers in self.features:
            part, own = self.parts[name], points[:, numbers]
            own = own[~np.isnan(own).all(1)]
            if np.isnan(own).any() and not part.allows_missing:
                raise InputError(
                    f"The part {name} lacks only some of its features at {np.isnan(own).any(1).sum()} steps. "
                    "Give those features parts of their own, or set all of the part's features to NaN there."
                )
            try:
                if len(own):
                    part.check(own)
            except InputError as error:
                raise InputError(f"In the part {name}: {error}") from None

    def _each(self, call: Callable[..., Any], *arguments: Parts) -> Parts:
        return {name: call(part, *(own[name] for own in arguments)) for name, part in self.parts.items()}

    def _sum(self, call: Callable[..., Scalar], *arguments: Parts) -> Scalar:
        return sum(self._each(call, *arguments).values(), jnp.zeros(()))

    def _keys(self, key: PRNGKeyArray) -> Parts:
        return {name: subkey(key, f"part {name}") for name in self.parts}

    def _centres(self, centre: Array) -> Parts:
        shapes = self._each(lambda part: jax.eval_shape(part.draw_centre, jax.random.key(0)))
        found, start = {}, 0
        for name, shape in sorted(shapes.items()):
            found[name] = centre[..., start : start + shape.size].reshape(*centre.shape[:-1], *shape.shape)
            start += shape.size
        return found

    def _places(self) -> Parts:
        """Where each entry of a part's row stands in the product's."""
        inputs, size = self.inputs(), self._num_features
        ends = (inputs.lags + 1) * size + np.cumsum(list(inputs.columns.values()), dtype=int)
        columns = {
            name: range(end - width, end)
            for (name, width), end in zip(inputs.columns.items(), ends, strict=True)
        }

        def places(part: Family, numbers: tuple[int, ...]) -> np.ndarray:
            own = part.inputs()
            lagged = [lag * size + number for lag in range(own.lags + 1) for number in numbers]
            return np.array(lagged + [at for name in own.columns for at in columns[name]])

        return self._each(places, dict(self.features))

    def part_rows(self, rows: Float[Array, "*batch row"]) -> tuple[Parts, Parts]:
        """Return each part's rows, with zeros where it is missing, and whether it is present."""
        own = {name: rows[..., places] for name, places in self._places().items()}
        present = self._each(lambda part, x: ~jnp.isnan(part.inputs().split(x)[0]).all(-1), own)
        return {name: jnp.where(present[name][..., None], x, 0) for name, x in own.items()}, present

    def _sum_present(self, call: Callable[..., Scalar], given: Parts, point: Point) -> Scalar:
        def term(part: Family, own: Any, row: Array, present: Array) -> Scalar:
            return jnp.where(present, call(part, own, row), 0)

        return self._sum(term, given, *self.part_rows(point))

    def statistics(self, point: Point) -> Parts:
        def of_part(part: Family, row: Array, present: Array) -> Any:
            return jax.tree.map(lambda x: jnp.where(present, x, 0), part.statistics(row))

        return self._each(of_part, *self.part_rows(point))

    def combine(self, a: Parts, b: Parts) -> Parts:
        return self._each(lambda part, *own: part.combine(*own), a, b)

    def log_marginal(self, statistics: Parts, centre: Array | None = None) -> Scalar:
        if centre is None:
            return self._sum(lambda part, own: part.log_marginal(own), statistics)
        return self._sum(lambda part, *own: part.log_marginal_around(*own), statistics, self._centres(centre))

    def draw(self, key: PRNGKeyArray, statistics: Parts, centre: Array | None = None) -> Parts:
        if centre is None:
            return self._each(lambda part, *own: part.draw(*own), self._keys(key), statistics)
        return self._each(
            lambda part, *own: part.draw_around(*own), self._keys(key), statistics, self._centres(centre)
        )

    def log_density(self, component: Parts, point: Point) -> Scalar:
        return self._sum_present(lambda part, *own: part.log_density(*own), component, point)

    def simulate(self, key: PRNGKeyArray, component: Parts, inputs: Array | None = None) -> Point:
        size = self._num_features
        row = jnp.full(size + self.inputs().size(size), jnp.nan)
        row = row if inputs is None else row.at[size:].set(inputs)

        def of_part(part: Family, key: PRNGKeyArray, own: Any, places: np.ndarray) -> Point:
            return part.simulate_given(key, own, part.inputs().split(row[places])[1])

        points = self._each(of_part, self._keys(key), component, self._places())
        order = np.argsort([number for _, numbers in self.features for number in numbers])
        return jnp.concatenate([points[name] for name, _ in self.features])[order]

    def centre_prior(self) -> CentreLaw:
        return _CentrePrior(self)

    def numpyro_prior(self, shape: tuple[int, int]) -> Parts:
        return {name: scope(part.numpyro_prior, name, ".")(shape) for name, part in self.parts.items()}

    def gather_segments(
        self,
        points: Float[Array, "n row"],
        segment: Int[Array, " n"],
        size: int,
        weights: Float[Array, " n"] | None = None,
    ) -> Parts:
        def of_part(part: Family, rows: Array, present: Array) -> Any:
            return part.gather_segments(rows, jnp.where(present, segment, size), size, weights)

        return self._each(of_part, *self.part_rows(points))

    def gather_blocks(
        self, points: Float[Array, "row blocks width"], blocks: Blocks, weights: Float[Array, "blocks width"]
    ) -> Parts:
        def of_part(part: Family, rows: Array, present: Array) -> Any:
            return part.gather_blocks(jnp.moveaxis(rows, -1, 0), blocks, jnp.where(present, weights, 0))

        return self._each(of_part, *self.part_rows(jnp.moveaxis(points, 0, -1)))

    def draw_state(
        self, key: PRNGKeyArray, statistics: Parts, occupied: Bool[Array, " slots"], centre: Array
    ) -> tuple[Array, Parts]:
        drawn = self._each(
            lambda part, key, own, centre: part.draw_state(key, own, occupied, centre),
            self._keys(key),
            statistics,
            self._centres(centre),
        )
        return _joined({name: x[0] for name, x in drawn.items()}), {name: x[1] for name, x in drawn.items()}

    def log_split_ratio(self, a: Parts, b: Parts, centre: Array) -> Scalar:
        return self._sum(lambda part, *own: part.log_split_ratio(*own), a, b, self._centres(centre))

    def proposal_coordinates(self, points: Float[Array, "n row"]) -> Float[Array, "n coordinates"]:
        def of_part(part: Family, rows: Array, present: Array) -> Array:
            return jnp.where(present[:, None], part.proposal_coordinates(rows), jnp.nan)

        return jnp.concatenate(list(self._each(of_part, *self.part_rows(points)).values()), -1)

    def proposal_summary(self, statistics: Parts, centre: Array) -> Parts:
        return self._each(lambda part, *own: part.proposal_summary(*own), statistics, self._centres(centre))

    def log_proposal_fit(self, predictor: Parts, point: Point) -> Scalar:
        return self._sum_present(lambda part, *own: part.log_proposal_fit(*own), predictor, point)

    def log_affinity(self, statistics: Parts, other: Parts) -> Scalar:
        return self._sum(lambda part, *own: part.log_affinity(*own), statistics, other)

    def log_centre_fit(self, statistics: Parts, centre: Array) -> Scalar:
        return self._sum(lambda part, *own: part.log_centre_fit(*own), statistics, self._centres(centre))

    def starting_centre(self, key: PRNGKeyArray, statistics: Parts) -> Array:
        return _joined(self._each(lambda part, *own: part.starting_centre(*own), self._keys(key), statistics))

    def offer_centre(
        self,
        key: PRNGKeyArray,
        statistics: Parts,
        members: Bool[Array, " components"],
        kept: Array,
        fresh: Bool[Array, ""],
    ) -> tuple[Array, Scalar]:
        offers = self._each(
            lambda part, key, own, kept: part.offer_centre(key, own, members, kept, fresh),
            self._keys(key),
            statistics,
            self._centres(kept),
        )
        centre = _joined({name: x[0] for name, x in offers.items()})
        return centre, self._sum(lambda part, offer: offer[1], offers)

    def log_unsummarised(self, centre: Array, point: Point) -> Scalar:
        return self._sum_present(lambda part, *own: part.log_unsummarised(*own), self._centres(centre), point)

    def move_centres(self, key: PRNGKeyArray, centres: Array, members: Members) -> Array:
        def of_part(part: Family, key: PRNGKeyArray, own: Array, rows: Array, present: Array) -> Array:
            seen = Members(rows, members.state, lambda x: members.total(jnp.where(present, x.T, 0).T))
            return part.move_centres(key, own, seen)

        moved = self._each(of_part, self._keys(key), self._centres(centres), *self.part_rows(members.rows))
        return _joined(moved, 1)
