"""Generative models as pure JAX functions over Equinox pytrees."""

from typing import TYPE_CHECKING

from gazezoo.models._lazy import on_first_use

if TYPE_CHECKING:
    from gazezoo.models._phase.model import PhaseHMM
    from gazezoo.models._phase.variables import Capacity, ChainState, Parameters
    from gazezoo.models._rvm.kernels import gaussian_kernel, linear_kernel
    from gazezoo.models._rvm.model import ProbitRVM, RVMData
    from gazezoo.models._sequences import Sequences
else:  # The readers raise this package's errors, and should not wait for JAX.
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "_phase.model": ["PhaseHMM"],
            "_phase.variables": ["Capacity", "ChainState", "Parameters"],
            "_rvm.kernels": ["gaussian_kernel", "linear_kernel"],
            "_rvm.model": ["ProbitRVM", "RVMData"],
            "_sequences": ["Sequences"],
        },
    )

__all__ = [
    "Capacity",
    "ChainState",
    "Parameters",
    "PhaseHMM",
    "ProbitRVM",
    "RVMData",
    "Sequences",
    "gaussian_kernel",
    "linear_kernel",
]
