"""The kernel that a user names, or the one that suits a model."""

from collections.abc import Callable
from typing import Any

from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.description import describe_object, first_difference
from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge
from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.models import SequenceModel
from gazezoo.models.toolkit.checks import require_choice
from gazezoo.models import InputError

SAMPLERS: dict[str, Callable[..., PhaseKernel]] = {
    "sms": SMS,
    "split-merge": SplitMerge,
    "beam": Beam,
    "blocked": BlockedGibbs,
}


def _default_sampler(model: SequenceModel) -> str:
    has_mixtures = model.num_features and model.states.component_concentration is not None
    if not has_mixtures or model.states.num_states is not None:
        return "beam"
    return "split-merge" if is_mixture(model) else "sms"


def sampler_name(kernel: PhaseKernel) -> str:
    return next((name for name, kind in SAMPLERS.items() if type(kernel) is kind), type(kernel).__name__)


def make_kernel(model: SequenceModel, given: Any) -> PhaseKernel:
    """From nothing, a name, a class or another function of the model, or a kernel on this model."""
    kernel = _default_sampler(model) if given is None else given
    if isinstance(kernel, str):
        require_choice("kernel", kernel, SAMPLERS)
        kernel = SAMPLERS[kernel]
    if callable(kernel):
        kernel = kernel(model)
    if not isinstance(kernel, PhaseKernel) or not kernel._is_plain:
        raise InputError(
            f"kernel must be one of {', '.join(map(repr, SAMPLERS))}, or one of those kernels on a gazezoo "
            "model. Other kernels, and those on a NumPyro model, run under numpyro.infer.MCMC."
        )
    if name := first_difference(describe_object(model), describe_object(kernel._model)):
        raise InputError(f"The kernel was made for another model: they differ in {name}. Give both the same.")
    return kernel
