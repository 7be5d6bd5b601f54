"""The kernel that a user names, or the one that suits a model."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from gazezoo._archive.description import describe_object, first_difference
from gazezoo.inference import SMS, Beam, BlockedGibbs, Move, SplitMerge
from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.inference._kernels.samplers import default_kernel
from gazezoo.inference._kernels.sweep import default_sweep
from gazezoo.models import InputError, SequenceModel
from gazezoo.models.toolkit.checks import require_choice

SAMPLERS: dict[str, Callable[..., PhaseKernel]] = {
    "sms": SMS,
    "split-merge": SplitMerge,
    "beam": Beam,
    "blocked": BlockedGibbs,
}


def sampler_name(kernel: PhaseKernel) -> str:
    return next((name for name, kind in SAMPLERS.items() if type(kernel) is kind), type(kernel).__name__)


def make_kernel(model: SequenceModel, given: Any) -> PhaseKernel:
    """From nothing, a name, a class or another function of the model, or a kernel on this model."""
    kernel: Any = default_kernel(model) if given is None else given
    if isinstance(kernel, str):
        require_choice("kernel", kernel, SAMPLERS)
        kernel = SAMPLERS[kernel]
    if callable(kernel):
        kernel = kernel(model)
    if not isinstance(kernel, PhaseKernel) or kernel.sequence_model is None:
        raise InputError(
            f"kernel must be one of {', '.join(map(repr, SAMPLERS))}, or one of those kernels on a gazezoo "
            "model. Other kernels, and those on a NumPyro model, run under numpyro.infer.MCMC."
        )
    if name := first_difference(describe_object(model), describe_object(kernel.sequence_model)):
        raise InputError(f"The kernel was made for another model: they differ in {name}. Give both the same.")
    return kernel


def kernel_settings(kernel: PhaseKernel, model: SequenceModel) -> dict[str, Any]:
    """Return what a kernel's draws depend on, as plain values. An absent move has 0 attempts."""
    sweep = default_sweep(model, kernel.options)
    attempts = {move.function.__name__: dict(move.options).get("attempts") for move in sweep}
    return {
        **kernel.options._asdict(),
        **{f"{level}_moves": attempts.get(f"split_merge_{level}s", 0) for level in ("state", "topic")},
        **({"sweep": list(map(describe_move, kernel.sweep))} if kernel.is_edited else {}),
        "held_sweeps": kernel.held_sweeps,
        "period": kernel.period,
        "start": asdict(kernel.start_for(model)),
        "capacity": dict(kernel.capacity),
    }


def describe_move(move: Move) -> str:
    """Return a move as text. Its name says which stream it is for."""
    options = {name: value for name, value in move.options if name != "stream"}
    return repr(Move(move.function, name=move.name, repeats=move.repeats, **options))


def extra_moves(kernel: PhaseKernel, model: SequenceModel) -> tuple[Move, ...]:
    """Return those of its moves that it does not make by default."""
    own = default_sweep(model, kernel.options)
    return tuple(move for move in kernel.sweep if move not in own)
