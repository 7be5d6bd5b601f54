"""Fit many candidates to one training set in a single compiled call."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gazezoo._expertise.candidates import Candidate
from gazezoo.features._histograms import ObserverEvents
from gazezoo.inference._rvm.fit import predict_log_probabilities
from gazezoo.inference._rvm.learn_scales import rescale
from gazezoo.inference._rvm.methods import Method, fit_rvm
from gazezoo.models._rvm.kernels import column_scales, linear_kernel, squared_distances
from gazezoo.models._rvm.model import RVMData

_CANDIDATES_PER_CALL = 128


class Binning(NamedTuple):
    """What the training observers fix about one source's histograms."""

    edges: Float[np.ndarray, " inner_edges"]
    mean: Float[np.ndarray, " bins"]
    spread: Float[np.ndarray, " bins"]


def binned(
    events: Sequence[ObserverEvents], binnings: Sequence[Binning]
) -> Float[np.ndarray, "sources observers bins"]:
    """Standardised histograms. Spare bins are zero."""
    features = np.zeros((len(events), len(events[0].counts), max(len(one.mean) for one in binnings)))
    for block, source, (edges, mean, spread) in zip(features, events, binnings, strict=True):
        block[:, : len(mean)] = (source.histograms(edges) - mean) / spread
    return features


def kernel_exponents(
    rows: Float[Array, "sources rows bins"],
    columns: Float[Array, "sources columns bins"],
    scales: Float[Array, " sources"],
) -> Float[Array, "sources rows columns"]:
    """The log of each Gaussian kernel, and where the scale is 0 the linear kernel as it is."""
    distances, cosines = (jax.vmap(kernel)(rows, columns) for kernel in (squared_distances, linear_kernel))
    return _exponents(distances, cosines, scales)


def _exponents(distances: Array, cosines: Array, scales: Float[Array, " sources"]) -> Array:
    return jnp.where(scales[:, None, None] > 0, -scales[:, None, None] * distances, cosines)


@dataclass(frozen=True)
class Fitter:
    events: Sequence[ObserverEvents]
    method: Method
    equal_bins: bool = False
    weight_uncertainty: bool = False
    batch_size: int = 1

    def binnings(self, train: Int[np.ndarray, " train"]) -> list[Binning]:
        found = []
        for events in self.events:
            edges = events.equal_edges() if self.equal_bins else events.quantile_edges(train)
            found.append(Binning(edges, *column_scales(events.histograms(edges)[train])))
        return found

    def features(self, train: Int[np.ndarray, " train"]) -> Float[np.ndarray, "sources observers bins"]:
        """Everyone's histograms, binned and standardised by the training set."""
        return binned(self.events, self.binnings(train))

    def log_probabilities(
        self,
        rng: np.random.Generator,
        candidates: Sequence[Candidate],
        train: Int[np.ndarray, " train"],
        train_labels: Int[np.ndarray, " train"],
        capacity: int,
    ) -> Float[np.ndarray, "candidates observers classes"]:
        """Fit each candidate and predict everyone. Calls of one `capacity`, in rows, share a compilation."""
        seed, features = rng.integers(2**31), self.features(train)
        rows = np.resize(train, capacity), np.resize(train_labels, capacity), np.arange(capacity) < len(train)
        allowed, scales = (np.array(field) for field in zip(*candidates, strict=True))
        result = np.zeros((len(candidates), features.shape[1], self.method.model.num_classes))
        pending = np.arange(len(candidates))
        method, options = self.method, (self.weight_uncertainty, min(self.batch_size, _CANDIDATES_PER_CALL))
        with jax.enable_x64(True):
            while pending.size:
                saturated = np.zeros(len(candidates), bool)
                for start in range(0, len(pending), _CANDIDATES_PER_CALL):
                    batch = pending[start : start + _CANDIDATES_PER_CALL]
                    padded = np.resize(batch, _CANDIDATES_PER_CALL)
                    arguments = seed, features, *rows, allowed[padded], scales[padded], len(batch)
                    found = jax.device_get(_fit_each(method, *options, *arguments))
                    result[batch], saturated[batch] = (values[: len(batch)] for values in found)
                pending = np.flatnonzero(saturated)
                method = dataclasses.replace(method, num_slots=2 * method.num_slots)
        if not np.isfinite(result).all():
            raise FloatingPointError(f"A fit by {method.name} gave probabilities that are not finite.")
        return result


@jax.jit(static_argnums=(0, 1, 2))
def _fit_each(
    method: Method,
    weight_uncertainty: bool,
    batch_size: int,
    seed: Int[Array, ""],
    features: Float[Array, "sources observers bins"],
    train: Int[Array, " rows"],
    labels: Int[Array, " rows"],
    mask: Bool[Array, " rows"],
    allowed: Bool[Array, "candidates sources"],
    scales: Float[Array, "candidates sources"],
    count: Int[Array, ""],
) -> tuple[Float[Array, "candidates observers classes"], Bool[Array, " candidates"]]:
    """The first `count` candidates, a batch at a time. Each in a batch waits for the slowest."""
    distances = jax.vmap(squared_distances)(features, features[:, train])
    cosines = jax.vmap(linear_kernel)(features, features[:, train])

    def fit_one(number: Int[Array, ""]) -> tuple[Array, Array]:
        gaussian = scales[number] > 0
        exponents = _exponents(distances, cosines, scales[number])
        data = RVMData(exponents[:, train], labels, mask)
        # Candidates share one key, so that their differences owe less to chance.
        fit, factors = fit_rvm(jax.random.key(seed), method, data, gaussian, allowed[number])
        grams = rescale(exponents[:, :, fit.indices], gaussian, factors)
        return predict_log_probabilities(fit, grams, weight_uncertainty), fit.saturated

    def fit_batch(number: Int[Array, ""], found: tuple[Array, Array]) -> tuple[Array, Array]:
        places = number if batch_size == 1 else (number * batch_size + jnp.arange(batch_size)) % len(scales)
        predicted, saturated = (fit_one if batch_size == 1 else jax.vmap(fit_one))(places)
        return found[0].at[places].set(predicted), found[1].at[places].set(saturated)

    blank = jnp.zeros((len(scales), features.shape[1], method.model.num_classes))
    num_batches = -(-count // batch_size)
    found: tuple[Array, Array] = jax.lax.fori_loop(
        0, num_batches, fit_batch, (blank, jnp.zeros(len(scales), bool))
    )
    return found
