"""Gaussian emissions with full covariances, under a normal-inverse-Wishart prior."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import _linalg as linalg
from gazezoo.models._linalg import Matrix, Vector, apply, outer, product
from gazezoo.models._numerics import stirling_remainder
from gazezoo.models._phase.emissions import CentreProposal, Emissions
from gazezoo.models._random import log_gamma, normal, subkey


class Moments(NamedTuple):
    size: Float[Array, "*batch"]
    mean: Vector
    scatter: Matrix
    """About the mean."""


class Component(NamedTuple):
    mean: Vector
    precision_root: Matrix
    """Lower triangular. The precision is its transpose times itself."""

    @property
    def covariance(self) -> Matrix:
        factor = linalg.invert_lower(self.precision_root)
        return product(factor, factor.mT)


class _Normal(CentreProposal):
    mean: Vector
    lower: Matrix
    """The Cholesky factor of the precision."""
    inverse: Matrix

    def draw(self, key: PRNGKeyArray) -> Vector:
        return self.mean + apply(self.inverse.mT, normal(key, self.mean.shape))

    def log_density(self, centres: Vector) -> Float[Array, " sets"]:
        return linalg.log_normal(centres - self.mean, self.lower.mT)


def _times(factor: Float[Array, "*batch"], matrix: Matrix) -> Matrix:
    return factor[..., None, None] * matrix


class Gaussian(Emissions):
    """Components that lie around their state's centre.

    centre ~ N(centre_mean, centre_covariance)
    covariance ~ InverseWishart(degrees_of_freedom, component_scale)
    mean ~ N(centre, covariance / mean_precision)
    """

    centre_mean: Float[Array, " features"]
    centre_covariance: Float[Array, "features features"]
    component_scale: Float[Array, "features features"]
    degrees_of_freedom: Float[ArrayLike, ""]
    mean_precision: Float[ArrayLike, ""]

    def statistics(
        self,
        points: Float[Array, "n features"],
        segment: Int[Array, " n"],
        num_segments: int,
        weights: Float[Array, " n"] | None = None,
    ) -> Moments:
        def totals(*columns: Array) -> list[Array]:
            sums = jax.ops.segment_sum(jnp.column_stack(columns), segment, num_segments)
            return jnp.split(sums, [columns[0].shape[1]], -1)

        number, dimension = points.shape
        weight = jnp.ones((number, 1)) if weights is None else weights[:, None]
        size, total = totals(weight, weight * points)
        divisor = jnp.where(size > 0, size, 1)
        rough = total / divisor
        # The second pass also corrects the rounding of the first.
        deviation = points - rough[segment]
        weighted = weight * deviation
        total, squares = totals(weighted, outer(weighted, deviation).reshape(number, dimension**2))
        shift = total / divisor
        scatter = squares.reshape(-1, dimension, dimension) - outer(total, shift)
        return Moments(size[:, 0], rough + shift, scatter)

    def _between(self, a: Moments, b: Moments) -> Matrix:
        gap = b.mean - a.mean
        return _times(a.size * b.size / jnp.maximum(a.size + b.size, 1), outer(gap, gap))

    def combine(self, a: Moments, b: Moments) -> Moments:
        size = a.size + b.size
        mean = a.mean + (b.size / jnp.maximum(size, 1))[..., None] * (b.mean - a.mean)
        return Moments(size, mean, a.scatter + b.scatter + self._between(a, b))

    def _shrinkage(self, size: Array) -> Array:
        return self.mean_precision * size / (self.mean_precision + size)

    def _off_centre(self, moments: Moments, centre: Vector) -> Matrix:
        gap = moments.mean - centre
        return _times(self._shrinkage(moments.size), outer(gap, gap))

    def _scale(self, moments: Moments, centre: Vector) -> Matrix:
        return self.component_scale + moments.scatter + self._off_centre(moments, centre)

    def _typical_covariance(self, moments: Moments, centre: Vector) -> Matrix:
        return _times(1 / (self.degrees_of_freedom + moments.size), self._scale(moments, centre))

    def _posterior_mean(self, moments: Moments, centre: Vector) -> Vector:
        share = moments.size / (self.mean_precision + moments.size)
        return centre + share[..., None] * (moments.mean - centre)

    def _slow_terms(self, size: Array) -> Array:
        """The terms of `log_marginal` that grow only as log(size). They are 0 for no points."""
        axis = jnp.arange(len(self.centre_mean))
        half = (self.degrees_of_freedom + jnp.append(size, 0))[:, None] / 2
        shifted = half - axis / 2
        logs = half * jnp.log1p(-axis / (2 * half)) - (axis + 1) / 2 * jnp.log(shifted)
        wishart = (logs + stirling_remainder(shifted)).sum(-1)
        of_mean = len(axis) / 2 * jnp.log1p(size / self.mean_precision)
        return (wishart[:-1] - wishart[-1]).reshape(size.shape) - of_mean

    def _prior_half_log_det(self) -> Array:
        return linalg.half_log_det(linalg.cholesky(self.component_scale / self.degrees_of_freedom))

    def log_marginal(self, statistics: Moments, centre: Vector) -> Float[Array, "..."]:
        size, freedom = statistics.size, self.degrees_of_freedom
        spread = linalg.half_log_det(linalg.cholesky(self._typical_covariance(statistics, centre)))
        per_point = len(self.centre_mean) * (math.log(2 * math.pi) + 1) / 2 + spread
        value = freedom * (self._prior_half_log_det() - spread) - size * per_point + self._slow_terms(size)
        return jnp.where(size > 0, value, 0)

    def log_split_ratio(self, a: Moments, b: Moments, centre: Vector) -> Float[Array, "..."]:
        """Measure each part's covariance M against the whole's.

        log det M is trace(M - I) less a second-order divergence. The traces of the two parts are
        summed algebraically, which removes the terms that grow with the number of points.
        """
        whole, freedom = self.combine(a, b), self.degrees_of_freedom
        parts = jax.tree.map(lambda x, y: jnp.stack(jnp.broadcast_arrays(x, y)), a, b)
        root = linalg.whitener(self._typical_covariance(whole, centre))

        def whiten(matrix: Matrix) -> Matrix:
            return product(product(root, matrix), root.mT)

        lower = linalg.cholesky(whiten(self._typical_covariance(parts, centre)))
        pivots = linalg.diagonal(lower) ** 2
        divergence = (jnp.tril(lower, -1) ** 2).sum((-2, -1)) + (pivots - 1 - jnp.log(pivots)).sum(-1)
        off_centre = self._off_centre(parts, centre).sum(0) - self._off_centre(whole, centre)
        trace = linalg.diagonal(whiten(self.component_scale + off_centre - self._between(a, b))).sum(-1)
        fit = ((freedom + parts.size) * divergence).sum(0) - trace + freedom * len(self.centre_mean)
        slow = self._slow_terms(jnp.concatenate([parts.size, whole.size[None]]))
        prior = freedom * (self._prior_half_log_det() + linalg.half_log_det(root))
        ratio: Array = fit / 2 + prior + slow[0] + slow[1] - slow[2]
        return ratio

    def _centre_given(self, precisions: Matrix, means: Vector, members: Bool[Array, "sets n"]) -> _Normal:
        """The centre's posterior after Gaussian observations of it."""
        root = linalg.whitener(self.centre_covariance)
        precisions = jnp.where(members[..., None, None], precisions, 0)
        lower = linalg.cholesky(product(root.mT, root) + precisions.sum(-3))
        inverse = linalg.invert_lower(lower)
        pull = apply(precisions, means - self.centre_mean).sum(-2)
        return _Normal(self.centre_mean + apply(inverse.mT, apply(inverse, pull)), lower, inverse)

    def draw(
        self,
        key: PRNGKeyArray,
        statistics: Moments,
        occupied: Bool[Array, "states components"],
        centres: Float[Array, "states features"],
    ) -> tuple[Float[Array, "states features"], Component]:
        size, dimension = statistics.size[..., None], len(self.centre_mean)
        # Bartlett's decomposition, ordered so that the precision's root is lower triangular.
        freedom = self.degrees_of_freedom + size - jnp.arange(dimension)[::-1]
        chi = jnp.exp((math.log(2) + log_gamma(subkey(key, "chi"), freedom / 2)) / 2)
        noise = normal(subkey(key, "noise"), (*occupied.shape, dimension + 1, dimension))
        bartlett = jnp.tril(noise[..., 1:, :], -1) + chi[..., None] * jnp.eye(dimension)
        root = product(bartlett, linalg.whitener(self._scale(statistics, centres[:, None])))
        offset = apply(linalg.invert_lower(root), noise[..., 0, :]) / jnp.sqrt(self.mean_precision + size)
        means = self._posterior_mean(statistics, centres[:, None]) + offset
        precisions = product(root.mT, root) * self.mean_precision
        centres = self._centre_given(precisions, means, occupied).draw(subkey(key, "centres"))
        # Free components must lie around the new centre, not the old one.
        return centres, Component(jnp.where(occupied[..., None], means, centres[:, None] + offset), root)

    def log_density(self, component: Component, points: Float[Array, "n features"]) -> Float[Array, " n"]:
        return linalg.log_normal(points - component.mean, component.precision_root)

    def simulate(self, key: PRNGKeyArray, components: Component) -> Float[Array, "n features"]:
        noise = normal(key, components.mean.shape)
        return components.mean + apply(linalg.invert_lower(components.precision_root), noise)

    def distance(self, a: Vector, b: Vector) -> Float[Array, "*batch"]:
        return linalg.total((a - b) ** 2 / linalg.diagonal(self.component_scale))

    def allocation_score(
        self,
        statistics: Moments,
        centre: Vector,
        points: Float[Array, "n features"],
        segment: Int[Array, " n"],
    ) -> Float[Array, " n"]:
        root = linalg.whitener(self._typical_covariance(statistics, centre))
        deviation = points - self._posterior_mean(statistics, centre)[segment]
        return linalg.half_log_det(root)[segment] - linalg.squared_length(root[segment], deviation) / 2

    def starting_centre(self, statistics: Moments) -> Vector:
        return jnp.where(statistics.size[..., None] > 0, statistics.mean, self.centre_mean)

    def log_centre_prior(self, centre: Vector) -> Float[Array, "..."]:
        return linalg.log_normal(centre - self.centre_mean, linalg.whitener(self.centre_covariance))

    def log_centre_fit(self, statistics: Moments, centre: Vector) -> Float[Array, "..."]:
        root = linalg.whitener(self.component_scale + statistics.scatter)
        distance = linalg.squared_length(root, statistics.mean - centre)
        freedom = self.degrees_of_freedom + statistics.size
        return -freedom / 2 * jnp.log1p(self._shrinkage(statistics.size) * distance)

    def _centre_uncertainty(self, moments: Moments) -> Matrix:
        """The covariance of a component's sample mean about its state's centre."""
        size = jnp.maximum(moments.size, 1)
        divisor = self._shrinkage(size) * (self.degrees_of_freedom + size)
        return _times(1 / divisor, self.component_scale + moments.scatter)

    def log_affinity(self, statistics: Moments, other: Moments) -> Float[Array, "..."]:
        covariance = self._centre_uncertainty(statistics) + self._centre_uncertainty(other)
        return linalg.log_normal(statistics.mean - other.mean, linalg.whitener(covariance))

    def centre_proposal(self, statistics: Moments, members: Bool[Array, "sets components"]) -> CentreProposal:
        root = linalg.whitener(self._centre_uncertainty(statistics))
        return self._centre_given(product(root.mT, root), statistics.mean, members)
