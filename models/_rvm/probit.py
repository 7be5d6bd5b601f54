"""The multinomial probit likelihood.

A row has a score per class. Its auxiliaries are the scores plus standard normal noise, and its label is
the class of the largest auxiliary. Two classes may be given as one column, the contrast
(f_1 - f_0) / sqrt(2), which is all that their label depends on.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, logsumexp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

FIT_NODES = 12
PREDICT_NODES = 16

_ROOT_TWO = math.sqrt(2.0)
_NEWTON_STEPS = 4


def tail_start(values: Float[Array, "..."]) -> float:
    """How many standard deviations out the normal tail is still far from underflow in this precision."""
    return 25.0 if values.dtype == np.float64 else 10.0


def _log_pdf(z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return -0.5 * z**2 - 0.5 * math.log(2 * math.pi)


def log_cdf_and_slope(z: Float[Array, "*shape"]) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """log Phi(z) and its derivative phi(z) / Phi(z), by an asymptotic series in the lower tail."""
    cut = -tail_start(z)
    in_tail = z < cut
    near, far = jnp.where(in_tail, cut, z), jnp.where(in_tail, z, cut)
    cdf = 0.5 * erfc(-near / _ROOT_TWO)
    w = 1 / far**2
    far_slope = -far / (1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w)))))
    log_cdf = jnp.where(in_tail, _log_pdf(far), 0) + jnp.log(jnp.where(in_tail, 1 / far_slope, cdf))
    return log_cdf, jnp.where(in_tail, far_slope, jnp.exp(_log_pdf(near)) / cdf)


def from_contrast(contrast: Float[Array, "*rows 1"]) -> Float[Array, "*rows 2"]:
    """The two centred columns that a contrast stands for."""
    return jnp.concatenate([-contrast, contrast], axis=-1) / _ROOT_TWO


def to_contrast(columns: Float[Array, "*rows 2"]) -> Float[Array, "*rows 1"]:
    return (columns[..., 1:] - columns[..., :1]) / _ROOT_TWO


def winning_noise_mode(
    margins: Float[Array, " classes"], rival: Bool[Array, " classes"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The mode of phi(u) prod_c Phi(u + margin_c) over the rivals, and the curvature of its log there."""

    def newton(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        z = carry[0] + margins
        slope = jnp.where(rival, log_cdf_and_slope(z)[1], 0)
        curvature = 1 + jnp.clip(slope * (slope + z), 0, 1).sum()
        return carry[0] + (slope.sum() - carry[0]) / curvature, curvature

    zero = jnp.zeros((), margins.dtype)
    found: tuple[Array, Array] = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, (zero, zero + 1))
    return found


def _by_quadrature(
    scores: Float[Array, " classes"], label: Int[Array, ""], num_nodes: int
) -> tuple[Float[Array, ""], Float[Array, " classes"]]:
    """log Z and its gradient, for Z = integral of phi(u) prod_c Phi(u + f_label - f_c) du.

    The Gauss-Hermite rule is moved to the integrand's mode and scaled to its curvature. Left at the
    origin, it misses the mass of a badly misclassified row altogether.
    """
    rival = jnp.arange(scores.shape[0]) != label
    margins = scores[label] - scores
    mode, curvature = winning_noise_mode(jax.lax.stop_gradient(margins), rival)
    x, w = np.polynomial.hermite_e.hermegauss(num_nodes)
    nodes = mode + jnp.asarray(x, scores.dtype) / jnp.sqrt(curvature)
    log_cdf, slope = log_cdf_and_slope(nodes[None, :] + margins[:, None])
    terms = jnp.asarray(np.log(w) + x**2 / 2, scores.dtype) + _log_pdf(nodes) - 0.5 * jnp.log(curvature)
    terms += jnp.where(rival[:, None], log_cdf, 0).sum(0)
    pull = jnp.where(rival, (slope * jax.nn.softmax(terms)[None, :]).sum(1), 0)
    return logsumexp(terms), jnp.where(rival, -pull, pull.sum())


def label_moments(
    scores: Float[Array, "rows columns"], labels: Int[Array, " rows"], num_nodes: int = FIT_NODES
) -> tuple[Float[Array, " rows"], Float[Array, "rows columns"]]:
    """Each row's log probability of its label, and the mean of its auxiliaries given that label."""
    if scores.shape[1] == 1:
        sign = (2 * labels - 1).astype(scores.dtype)[:, None]
        log_cdf, slope = log_cdf_and_slope(sign * scores)
        return log_cdf[:, 0], scores + sign * slope
    if scores.shape[1] == 2:
        contrast = to_contrast(scores)
        log_probability, mean = label_moments(contrast, labels)
        return log_probability, scores + from_contrast(mean - contrast)
    log_probability, gradient = jax.vmap(lambda f, i: _by_quadrature(f, i, num_nodes))(scores, labels)
    return log_probability, scores + gradient


def class_log_probabilities(scores: Float[Array, "rows classes"]) -> Float[Array, "rows classes"]:
    """The log probability of every class, normalised."""
    num_rows, num_classes = scores.shape

    def of_class(label: Int[Array, ""]) -> Float[Array, " rows"]:
        return label_moments(scores, jnp.full(num_rows, label), PREDICT_NODES)[0]

    return jax.nn.log_softmax(jax.vmap(of_class, out_axes=1)(jnp.arange(num_classes)), axis=1)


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
