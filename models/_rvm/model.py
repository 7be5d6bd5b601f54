"""The generative model: priors, simulation and log density."""

from collections.abc import Mapping
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import logsumexp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from numpyro import handlers
from numpyro.infer.util import log_density

from gazezoo.models._errors import InputError
from gazezoo.models._rvm.kernels import composite_kernel
from gazezoo.models._rvm.probit import PREDICT_NODES, class_log_probabilities, label_moments

Sites = Mapping[str, Array]


class RVMData(eqx.Module):
    """A training set: one kernel matrix a source, and labels numbered from 0.

    Rows where `mask` is false are padding, and their content has no effect. Build it with
    `from_kernels`, which checks its input.
    """

    grams: Float[Array, "sources rows rows"]
    labels: Int[Array, " rows"]
    mask: Bool[Array, " rows"]

    @classmethod
    def from_kernels(cls, grams: ArrayLike | list[ArrayLike], labels: ArrayLike) -> Self:
        """From one square kernel matrix, or a list with one for each source."""
        stack, codes = np.asarray(grams, dtype=float), np.asarray(labels)
        stack = stack[None] if stack.ndim == 2 else stack
        if codes.ndim != 1 or codes.size == 0 or codes.dtype.kind not in "iub" or codes.min() < 0:
            raise InputError("Labels must be a list of class numbers, counted from 0.")
        if stack.ndim != 3 or stack.shape[1:] != (codes.size, codes.size):
            raise InputError(
                f"{codes.size} labels need kernel matrices of {codes.size} x {codes.size}, "
                f"but the kernels have shape {stack.shape}."
            )
        if not np.isfinite(stack).all():
            raise InputError("A kernel matrix holds NaN or infinity. Look for missing feature values.")
        return cls(jnp.asarray(stack), jnp.asarray(codes, jnp.int32), jnp.ones(codes.size, bool))

    def blanked(self) -> Self:
        """The same data with zeros in place of whatever the padding held."""
        real = self.mask[None, :, None] & self.mask[None, None, :]
        return type(self)(jnp.where(real, self.grams, 0), jnp.where(self.mask, self.labels, 0), self.mask)


class ProbitRVM(eqx.Module):
    """The multiple-kernel multinomial-probit model of Damoulas, Ying, Girolami and Campbell (2008).

    ::

        kernel_weights ~ Dirichlet(kernel_concentration)
        precisions[j]  ~ Gamma(precision_shape, precision_rate)
        weights[j, c]  ~ Normal(0, variance 1 / precisions[j])
        label[n]       = argmax_c (sum_s kernel_weights[s] * grams[s] @ weights + noise)[n, c]

    An instance is also a NumPyro model of an `RVMData`, with those three sites, so NUTS and SVI run on it.
    """

    num_classes: int = eqx.field(static=True)
    precision_shape: float = eqx.field(static=True, default=2.0)
    precision_rate: float = eqx.field(static=True, default=2.0)
    kernel_concentration: float = eqx.field(static=True, default=1.0)

    def __check_init__(self) -> None:
        if self.num_classes < 2:
            raise InputError(f"A classifier needs at least 2 classes, not {self.num_classes}.")
        for name in ("precision_shape", "precision_rate", "kernel_concentration"):
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"{name} must be a positive number, not {getattr(self, name)}.")

    def __call__(self, data: RVMData) -> None:
        sites = self._prior(data.grams)
        numpyro.factor("labels", self.log_likelihood(sites, data))

    def _prior(self, grams: Float[Array, "sources rows rows"]) -> dict[str, Array]:
        num_sources, num_rows, _ = grams.shape
        kernel_weights = jnp.ones(1, grams.dtype)
        if num_sources > 1:
            concentration = jnp.full(num_sources, self.kernel_concentration, grams.dtype)
            kernel_weights = numpyro.sample("kernel_weights", dist.Dirichlet(concentration))
        shape = jnp.full(num_rows, self.precision_shape, grams.dtype)
        precisions = numpyro.sample("precisions", dist.Gamma(shape, self.precision_rate).to_event(1))
        spread = jnp.broadcast_to(precisions[:, None] ** -0.5, (num_rows, self.num_classes))
        weights = numpyro.sample("weights", dist.Normal(0.0, spread).to_event(2))
        return {"kernel_weights": kernel_weights, "precisions": precisions, "weights": weights}

    def simulate(
        self, key: PRNGKeyArray, grams: Float[Array, "sources rows rows"]
    ) -> tuple[dict[str, Array], RVMData]:
        """Draw the sites from the prior, and a label for each row."""
        prior_key, noise_key = jax.random.split(key)
        sites = handlers.seed(self._prior, prior_key)(grams)
        scores = _scores(sites, grams)
        labels = jnp.argmax(scores + jax.random.normal(noise_key, scores.shape, scores.dtype), axis=1)
        return sites, RVMData(grams, labels, jnp.ones(labels.shape, bool))

    def log_likelihood(self, sites: Sites, data: RVMData) -> Float[Array, ""]:
        """The log probability of the labels, with the noise integrated out."""
        data = data.blanked()
        per_row, _ = label_moments(_scores(sites, data.grams), data.labels, PREDICT_NODES)
        return jnp.where(data.mask, per_row, 0).sum()

    def log_density(self, sites: Sites, data: RVMData) -> Float[Array, ""]:
        """The joint log density of the sites and the labels."""
        return jnp.asarray(log_density(self, (data,), {}, dict(sites))[0])

    def predict(self, draws: Sites, grams: ArrayLike | list[ArrayLike]) -> Float[Array, "new classes"]:
        """Class probabilities, averaged over `mcmc.get_samples()`.

        `grams` is one kernel matrix of new by training rows, or a list with one for each source.
        """
        stack = jnp.asarray(grams)
        stack = stack[None] if stack.ndim == 2 else stack
        if draws["weights"].ndim != 3:
            raise InputError("Draws must have one leading axis, as from get_samples(group_by_chain=False).")
        num_sources = draws["kernel_weights"].shape[1] if "kernel_weights" in draws else 1
        num_rows = draws["weights"].shape[1]
        if stack.ndim != 3 or stack.shape[::2] != (num_sources, num_rows):
            raise InputError(
                f"These draws need kernels of shape ({num_sources}, new rows, {num_rows}): "
                f"sources, new rows and training rows. The kernels have shape {stack.shape}."
            )
        return jnp.exp(mean_log_probabilities(draws, stack))


def _scores(sites: Sites, grams: Float[Array, "sources new rows"]) -> Float[Array, "new classes"]:
    # With one source there is no such site: its weight is 1.
    gram = grams[0] if grams.shape[0] == 1 else composite_kernel(grams, sites["kernel_weights"])
    return jnp.matmul(gram, sites["weights"], precision="highest")


def mean_log_probabilities(
    draws: Sites, grams: Float[Array, "sources new rows"]
) -> Float[Array, "new classes"]:
    """The log of the class probabilities averaged over draws, each under its own kernel weights."""
    each = jax.lax.map(lambda sites: class_log_probabilities(_scores(sites, grams)), dict(draws))
    return logsumexp(each, axis=0, b=1 / each.shape[0])
