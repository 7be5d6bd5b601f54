"""NumPyro distributions for what its own do not cover."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax.scipy.special import betaln
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from gazezoo.models.toolkit.dirichlet import join_sticks, stick_shapes
from gazezoo.models.toolkit.random import log_gamma


class Conditional(Distribution):  # type: ignore[misc]
    """One whole array of a model, given by two functions."""

    def __init__(
        self,
        draw: Callable[[PRNGKeyArray], Array],
        score: Callable[[Array], Float[Array, ""]],
        shape: tuple[int, ...],
        discrete: bool,
    ) -> None:
        self._draw, self._score = draw, score
        self.dtype = jnp.result_type(jnp.int32 if discrete else float)
        super().__init__(event_shape=shape, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        each = constraints.nonnegative_integer if self.dtype == jnp.int32 else constraints.real
        return constraints.independent(each, len(self.event_shape))

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        keys = jax.random.split(key, sample_shape)
        return _mapped(self._draw, len(sample_shape))(keys)

    def log_prob(self, value: Array) -> Array:
        value = jnp.asarray(value, self.dtype)
        return _mapped(self._score, value.ndim - len(self.event_shape))(value)


def _mapped(function: Callable[[Any], Array], times: int) -> Callable[[Any], Array]:
    return _mapped(jax.vmap(function), times - 1) if times else function


class _LogitBeta(Distribution):  # type: ignore[misc]
    """The logit of a Beta variable."""

    support = constraints.real
    pytree_data_fields = ("shapes",)

    def __init__(self, shapes: Float[Array, "2 *batch"]) -> None:
        self.shapes = shapes
        super().__init__(shapes.shape[1:], validate_args=False)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        draws = log_gamma(key, jnp.broadcast_to(self.shapes, sample_shape + self.shapes.shape))
        return jnp.subtract(*jnp.unstack(draws, axis=len(sample_shape)))

    def log_prob(self, value: Array) -> Array:
        a, b = self.shapes
        density: Array = -a * jax.nn.softplus(-value) - b * jax.nn.softplus(value) - betaln(a, b)
        return density


def dirichlet_site(name: str, shapes: Float[Array, "*batch k"]) -> Float[Array, "*batch k"]:
    """Log Dirichlet weights for NUTS and SVI, which move the logits of their sticks.

    NumPyro's own Dirichlet works on the weights themselves, and those underflow at small shapes.
    """
    if shapes.shape[-1] == 1:
        return jnp.zeros_like(shapes)
    log_weights = join_sticks(numpyro.sample(f"{name}_logits", _LogitBeta(stick_shapes(shapes)).to_event()))
    numpyro.deterministic(name, jnp.exp(log_weights))
    return log_weights


def even_dirichlet(name: str, concentration: ArrayLike, *shape: int) -> Float[Array, "..."]:
    """Return the `dirichlet_site` of a weak limit, whose last axis shares the concentration evenly."""
    return dirichlet_site(name, jnp.full(shape, concentration, float) / shape[-1])


def dirichlet_around(
    name: str, concentration: ArrayLike, log_base: Array, rows: tuple[int, ...], bias: ArrayLike = 0
) -> Float[Array, "..."]:
    """Return the `dirichlet_site` of so many rows that lie around these base weights."""
    shapes = jnp.maximum(jnp.exp(log_base) * concentration + bias, 1e-20)
    return dirichlet_site(name, jnp.broadcast_to(shapes, (*rows, log_base.shape[-1])))
