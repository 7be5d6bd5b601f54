"""The multinomial probit as a NumPyro distribution."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from gazezoo.models._rvm.probit import PREDICT_NODES, label_moments

# NumPyro starts its kernels outside `jit`, where each operation would be compiled on its own.
_moments = jax.jit(label_moments, static_argnums=2)


class MultinomialProbit(Distribution):  # type: ignore[misc]
    """The class whose score is largest once standard normal noise is added to each."""

    arg_constraints: ClassVar = {"scores": constraints.real_vector}

    def __init__(self, scores: Float[Array, "*rows classes"], *, validate_args: bool | None = None) -> None:
        self.scores = scores
        super().__init__(batch_shape=scores.shape[:-1], validate_args=validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.scores.shape[-1] - 1)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
        noise = jax.random.normal(key, sample_shape + self.scores.shape, self.scores.dtype)
        return jnp.argmax(jnp.broadcast_to(self.scores, noise.shape) + noise, axis=-1)

    def log_prob(self, value: Int[Array, "..."]) -> Float[Array, "..."]:
        shape, classes = jnp.broadcast_shapes(jnp.shape(value), self.batch_shape), self.scores.shape[-1]
        scores = jnp.broadcast_to(self.scores, (*shape, classes)).reshape(-1, classes)
        labels = jnp.broadcast_to(value, shape).ravel()
        found, _ = _moments(scores, labels, PREDICT_NODES)
        return jnp.where((labels >= 0) & (labels < classes), found, -jnp.inf).reshape(shape)
