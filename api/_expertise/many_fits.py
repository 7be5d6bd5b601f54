"""Many small fits in few compiled calls: one after another, or in batches spread over the devices."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from gazezoo.inference._drivers.devices import float64_devices, in_float64
from gazezoo.inference._rvm.fit import predict_log_probabilities
from gazezoo.inference._rvm.learn_scales import rescale
from gazezoo.inference._rvm.methods import Method, fit_rvm, kernel_exponents
from gazezoo.models._base.compile import compiled
from gazezoo.models._rvm.model import RVMData

_FITS_IN_TURN = 40
# One copy of a batch's kernels is held to this. A fit has several.
_KERNEL_BYTES = 2**28
_Outcomes = tuple[Float[Array, "jobs observers classes"], Bool[Array, " jobs"]]


class Job(NamedTuple):
    """One fit. Stacked for a call, every field gains a leading axis."""

    seed: int
    features: Float[np.ndarray, "sources observers bins"]
    train: Int[np.ndarray, " rows"]
    labels: Int[np.ndarray, " rows"]
    mask: Bool[np.ndarray, " rows"]
    allowed: Sequence[bool]
    scales: Sequence[float]


def fits_at_once(batch_size: int) -> int:
    """How many fits keep every device busy. Fits that run in turn are spread by threads instead."""
    return 1 if batch_size == 1 else batch_size * len(float64_devices())


def fit_and_predict(
    method: Method, jobs: Sequence[Job], weight_uncertainty: bool = False, batch_size: int = 1
) -> Float[np.ndarray, "jobs observers classes"]:
    """Everyone's log probabilities under each fit. One that runs out of slots is redone with more."""
    sources, observers, _ = jobs[0].features.shape
    batch_size = min(batch_size, max(1, _KERNEL_BYTES // (8 * sources * observers**2)))
    size = _FITS_IN_TURN if batch_size == 1 else fits_at_once(batch_size)
    result, saturated = np.zeros((len(jobs), observers, method.model.num_classes)), np.ones(len(jobs), bool)
    with in_float64():
        while (pending := np.flatnonzero(saturated)).size:
            for start in range(0, len(pending), size):
                chosen = pending[start : start + size].tolist()
                fields, padded = zip(*(jobs[at] for at in chosen), strict=True), np.arange(size) % len(chosen)
                stacked = Job._make(np.array(field)[padded] for field in fields)
                if batch_size == 1:
                    found = _in_turn(method, weight_uncertainty, stacked, len(chosen))
                else:
                    mesh = Mesh(float64_devices(), ("jobs",))
                    spread = jax.device_put(stacked, NamedSharding(mesh, PartitionSpec("jobs")))
                    found = _side_by_side(method, weight_uncertainty, mesh, spread)
                result[chosen], saturated[chosen] = (np.asarray(values)[: len(chosen)] for values in found)
            method = method.with_more_slots(2)  # Over many fits, spare slots cost more than compiling.
    if not np.isfinite(result).all():
        raise FloatingPointError(f"A fit by {method.name} gave probabilities that are not finite.")
    return result


def _one(
    method: Method, weight_uncertainty: bool, job: Job
) -> tuple[Float[Array, "observers classes"], Bool[Array, ""]]:
    seed, features, train, labels, mask, allowed, scales = map(jnp.asarray, job)
    rows, gaussian = features[:, train], scales > 0
    data = RVMData(kernel_exponents(rows, rows, scales), labels, mask)
    fit, factors = fit_rvm(jax.random.key(seed), method, data, gaussian, allowed)
    grams = rescale(kernel_exponents(features, rows[:, fit.indices], scales), gaussian, factors)
    return predict_log_probabilities(fit, grams, weight_uncertainty), fit.saturated


@compiled("method", "weight_uncertainty")
def _in_turn(method: Method, weight_uncertainty: bool, jobs: Job, count: int) -> _Outcomes:
    """The first `count` jobs. Their numbers of steps differ tenfold, and here none waits for another."""

    def fit(at: Int[Array, ""], found: _Outcomes) -> _Outcomes:
        predicted, saturated = _one(method, weight_uncertainty, jax.tree.map(lambda x: x[at], jobs))
        return found[0].at[at].set(predicted), found[1].at[at].set(saturated)

    size, _, observers, _ = jobs.features.shape
    blank = jnp.zeros((size, observers, method.model.num_classes)), jnp.zeros(size, bool)
    found: _Outcomes = jax.lax.fori_loop(0, count, fit, blank)
    return found


@compiled("method", "weight_uncertainty", "mesh")
def _side_by_side(method: Method, weight_uncertainty: bool, mesh: Mesh, jobs: Job) -> _Outcomes:
    """Each device maps over its own share, so nothing crosses between them."""
    batch, each = jax.vmap(lambda job: _one(method, weight_uncertainty, job)), PartitionSpec("jobs")
    spread = jax.shard_map(batch, mesh=mesh, in_specs=each, out_specs=each, check_vma=False)
    return cast(Callable[[Job], _Outcomes], spread)(jobs)
