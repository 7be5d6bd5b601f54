"""Which kind of sampler a test was given."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpyro.infer.mcmc import MCMCKernel

from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.inference.testing._functions import FunctionHarness, Simulate
from gazezoo.inference.testing._harness import Harness, Statistics
from gazezoo.inference.testing._numpyro_kernel import NumPyroHarness
from gazezoo.inference.testing._zoo import Prior, ZooHarness
from gazezoo.models import Capacity, InputError

Subject: TypeAlias = MCMCKernel | Callable[..., Any]


def _refuse(reason: str, **unused: Any) -> None:
    if given := [name for name, value in unused.items() if value is not None]:
        raise InputError(f"{reason}. Leave out {' and '.join(given)}.")


def harness_for(
    subject: Subject,
    model: Any,
    like: Any,
    simulate: Simulate | None,
    capacity: Capacity | None,
    prior: Prior | None,
    statistics: Statistics | None,
    seed: int,
) -> Harness:
    if simulate is not None:
        harness = FunctionHarness(subject, simulate, statistics, seed)
        _refuse("simulate draws the states and data", model=model, like=like, capacity=capacity, prior=prior)
        return harness
    if isinstance(subject, PhaseKernel) and subject.sequence_model is not None:
        model = subject.sequence_model if model is None else model
    elif isinstance(subject, MCMCKernel):
        _refuse("A NumPyro model draws its own states and data", capacity=capacity, prior=prior)
        return NumPyroHarness(subject, model, like, statistics, seed)
    return ZooHarness(subject, model, like, capacity, prior, statistics, seed)
