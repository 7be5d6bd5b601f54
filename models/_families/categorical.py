"""Categorical emissions, for areas of interest and other symbols."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models import InputError
from gazezoo.models._families.family import Family, Point, Scalar, require_values
from gazezoo.models.toolkit.checks import require_count, require_positive
from gazezoo.models.toolkit.dirichlet import draw_dirichlet
from gazezoo.models.toolkit.distributions import dirichlet_site
from gazezoo.models.toolkit.numerics import count, log_gamma_ratio, segment_sum, stirling_remainder
from gazezoo.models.toolkit.random import categorical, uniform

PerCategory = Float[Array, " categories"]


class Categorical(Family):
    """One feature, whose values are the whole numbers below `num_categories`.

    A component is the log of a draw from Dirichlet(category_concentration), and the statistics
    are counts.
    """

    num_categories: int = eqx.field(static=True)
    category_concentration: Float[ArrayLike, ""] = 0.3

    def __check_init__(self) -> None:
        require_count("num_categories", self.num_categories)
        require_positive("category_concentration", self.category_concentration)

    def statistics(self, point: Point) -> PerCategory:
        return jax.nn.one_hot(point[0].astype(jnp.int32), self.num_categories)

    def log_marginal(self, statistics: PerCategory) -> Scalar:
        shapes = jnp.full_like(statistics, self.category_concentration)
        return log_gamma_ratio(shapes, statistics).sum() - log_gamma_ratio(shapes.sum(), statistics.sum())

    def draw(self, key: PRNGKeyArray, statistics: PerCategory) -> PerCategory:
        return draw_dirichlet(key, statistics + self.category_concentration)

    def log_density(self, component: PerCategory, point: Point) -> Scalar:
        return component[point[0].astype(jnp.int32)]

    def simulate(self, key: PRNGKeyArray, component: PerCategory) -> Point:
        return categorical(uniform(key), component).astype(float)[None]

    def check(self, points: Float[np.ndarray, "n features"]) -> None:
        if points.shape[1] != 1:
            raise InputError(f"Categorical emissions have one feature, and the data have {points.shape[1]}.")
        super().check(points)
        is_valid = (points == np.abs(np.floor(points))) & (points < self.num_categories)
        require_values(f"Categories are whole numbers from 0 to {self.num_categories - 1}", points, is_valid)

    def numpyro_prior(self, shape: tuple[int, int]) -> Float[Array, "states components categories"]:
        shapes = jnp.full((*shape, self.num_categories), self.category_concentration)
        return dirichlet_site("category_probabilities", shapes)

    def gather_segments(
        self,
        points: Float[Array, "n features"],
        segment: Int[Array, " n"],
        size: int,
        weights: Float[Array, " n"] | None = None,
    ) -> Float[Array, "size categories"]:
        category, shape = points[:, 0].astype(jnp.int32), (size, self.num_categories)
        if weights is None:
            return count(shape, segment, category).astype(float)
        return segment_sum(weights, segment * shape[1] + category, size * shape[1]).reshape(shape)

    def log_split_ratio(self, a: PerCategory, b: PerCategory, centre: Array) -> Scalar:
        """By Stirling's formula, the terms that grow with the counts are a divergence from the pool."""

        def with_total(cells: Array) -> Array:
            return jnp.concatenate([cells, cells.sum(-1, keepdims=True)], -1)

        prior = with_total(jnp.full_like(a, self.category_concentration))
        parts = with_total(jnp.stack([a, b])) + prior
        both = parts.sum(0)
        expected = both * (parts[:, -1:] / both[-1])
        excess = parts / expected
        divergence = (expected * (excess * jnp.log(excess) - (excess - 1)))[:, :-1].sum()
        slow = (jnp.log(2 * jnp.pi * both) - jnp.log(parts).sum(0)) / 2 + stirling_remainder(parts).sum(0)
        slow += log_gamma_ratio(both - prior, prior) - gammaln(prior) - stirling_remainder(both)
        return divergence + slow[:-1].sum() - slow[-1]

    def proposal_coordinates(self, points: Float[Array, "n features"]) -> Float[Array, "n categories"]:
        return jax.vmap(self.statistics)(points)

    def proposal_summary(self, statistics: PerCategory, centre: Array) -> PerCategory:
        shapes = statistics + self.category_concentration
        return jnp.log(shapes / shapes.sum())

    def log_proposal_fit(self, predictor: PerCategory, point: Point) -> Scalar:
        return self.log_density(predictor, point)
