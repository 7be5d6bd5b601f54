"""Generative models as pure JAX functions over Equinox pytrees."""

from gazezoo.models._phase.model import PhaseHMM
from gazezoo.models._phase.variables import Capacity, ChainState, Parameters
from gazezoo.models._rvm.kernels import gaussian_kernel, linear_kernel
from gazezoo.models._rvm.model import ProbitRVM, RVMData
from gazezoo.models._sequences import Sequences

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
