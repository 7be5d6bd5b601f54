"""Gaussian emissions with independent features: the full Gaussian, once for each."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key, PRNGKeyArray
from numpyro.distributions import Gamma, Normal
from numpyro.primitives import sample

from gazezoo.models._base.blocks import Blocks
from gazezoo.models._families.family import CentredFamily, CentreLaw, Point, Scalar, require_features
from gazezoo.models._families.gaussian import Component, Gaussian, Moments, check_hyperparameters
from gazezoo.models.toolkit.random import normal, numbered_keys


class DiagonalComponent(NamedTuple):
    mean: Float[Array, "*batch features"]
    precision_root: Float[Array, "*batch features"]

    @property
    def variance(self) -> Float[Array, "*batch features"]:
        return self.precision_root**-2


def _joined(each: Component) -> DiagonalComponent:
    return DiagonalComponent(each.mean[..., 0, :], each.precision_root[..., 0, 0, :])


class DiagonalGaussian(CentredFamily):
    """`Gaussian` with no correlations, at a cost that is linear in the number of features.

    Each feature has its own normal-inverse-gamma prior: that of a `Gaussian` of one feature.
    `centre_covariance` and `component_scale` are the diagonals.
    """

    centre_mean: Float[Array, " features"]
    centre_covariance: Float[Array, " features"]
    component_scale: Float[Array, " features"]
    degrees_of_freedom: Float[ArrayLike, ""]
    mean_precision: Float[ArrayLike, ""]

    def __check_init__(self) -> None:
        check_hyperparameters(self, is_full=False)

    def _each(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of `Gaussian` for each feature. Arguments and results have features last."""

        def one(mean: Array, covariance: Array, scale: Array, *own: Any) -> Any:
            hyperparameters = mean[None], covariance[None, None], scale[None, None]
            return method(Gaussian(*hyperparameters, self.degrees_of_freedom, self.mean_precision), *own)

        return jax.vmap(one, -1, -1)(
            self.centre_mean, self.centre_covariance, self.component_scale, *arguments
        )

    def _keys(self, key: PRNGKeyArray) -> Key[Array, " features"]:
        return numbered_keys(key, len(self.centre_mean))

    def _column(self, centre: Point | None) -> Float[Array, "1 features"]:
        return (self.centre_mean if centre is None else centre)[None]

    def statistics(self, point: Point) -> Moments:
        moments: Moments = self._each(Gaussian.statistics, point[None])
        return moments

    def log_marginal(self, statistics: Moments, centre: Point | None = None) -> Scalar:
        return jnp.sum(self._each(Gaussian.log_marginal, statistics, self._column(centre)))

    def draw(self, key: PRNGKeyArray, statistics: Moments, centre: Point | None = None) -> DiagonalComponent:
        return _joined(self._each(Gaussian.draw, self._keys(key), statistics, self._column(centre)))

    def log_density(self, component: DiagonalComponent, point: Point) -> Scalar:
        root = component.precision_root
        return jnp.sum(jnp.log(root) - (math.log(2 * math.pi) + ((point - component.mean) * root) ** 2) / 2)

    def simulate(self, key: PRNGKeyArray, component: DiagonalComponent) -> Point:
        return component.mean + normal(key, component.mean.shape) / component.precision_root

    def check(self, points: Float[np.ndarray, "n features"]) -> None:
        require_features(points, len(self.centre_mean))
        super().check(points)

    def centre_prior(self) -> CentreLaw:
        law: CentreLaw = Normal(self.centre_mean, jnp.sqrt(self.centre_covariance))
        return law

    def centre_proposal(self, statistics: Moments, members: Bool[Array, " components"]) -> CentreLaw:
        each = self._each(lambda one, own: one.centre_proposal(own, members), statistics)
        law: CentreLaw = Normal(each.mean[0], each.inverse[0, 0])
        return law

    def numpyro_prior(self, shape: tuple[int, int]) -> DiagonalComponent:
        size = len(self.centre_mean)
        spread = Normal(self.centre_mean, jnp.sqrt(self.centre_covariance))
        centres = sample("centres", spread.expand((shape[0], size)).to_event())
        law = Gamma(self.degrees_of_freedom / 2, self.component_scale / 2)
        precisions = sample("precisions", law.expand((*shape, size)).to_event())
        law = Normal(centres[:, None], (precisions * self.mean_precision) ** -0.5)
        return DiagonalComponent(sample("means", law.to_event()), jnp.sqrt(precisions))

    def gather_segments(
        self,
        points: Float[Array, "n features"],
        segment: Int[Array, " n"],
        size: int,
        weights: Float[Array, " n"] | None = None,
    ) -> Any:
        return self._each(lambda one, own: one.gather_segments(own, segment, size, weights), points[:, None])

    def gather_blocks(
        self,
        points: Float[Array, "features blocks width"],
        blocks: Blocks,
        weights: Float[Array, "blocks width"],
    ) -> Any:
        each = jnp.moveaxis(points, 0, -1)[None]
        return self._each(lambda one, own: one.gather_blocks(own, blocks, weights), each)

    def combine(self, a: Moments, b: Moments) -> Any:
        return self._each(Gaussian.combine, a, b)

    def draw_state(
        self, key: PRNGKeyArray, statistics: Moments, occupied: Bool[Array, " slots"], centre: Point
    ) -> tuple[Point, DiagonalComponent]:
        centres, components = self._each(
            lambda one, key, own, centre: one.draw_state(key, own, occupied, centre),
            self._keys(key),
            statistics,
            centre[None],
        )
        return centres[0], _joined(components)

    def log_split_ratio(self, a: Moments, b: Moments, centre: Point) -> Scalar:
        return jnp.sum(self._each(Gaussian.log_split_ratio, a, b, centre[None]))

    def proposal_coordinates(self, points: Float[Array, "n features"]) -> Float[Array, "n features"]:
        return points / jnp.sqrt(self.component_scale)

    def proposal_summary(self, statistics: Moments, centre: Point) -> Any:
        return self._each(Gaussian.proposal_summary, statistics, centre[None])

    def log_proposal_fit(self, predictor: Any, point: Point) -> Scalar:
        return jnp.sum(self._each(Gaussian.log_proposal_fit, predictor, point[None]))

    def log_affinity(self, statistics: Moments, other: Moments) -> Scalar:
        return jnp.sum(self._each(Gaussian.log_affinity, statistics, other))

    def log_centre_fit(self, statistics: Moments, centre: Point) -> Scalar:
        return jnp.sum(self._each(Gaussian.log_centre_fit, statistics, centre[None]))

    def starting_centre(self, key: PRNGKeyArray, statistics: Moments) -> Point:
        return jnp.where(statistics.size > 0, statistics.mean[0], self.centre_mean)
