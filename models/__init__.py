"""Generative models as pure JAX functions over Equinox pytrees."""

from gazezoo.models._families.categorical import Categorical
from gazezoo.models._families.diagonal import DiagonalGaussian
from gazezoo.models._families.family import CentredFamily, Family
from gazezoo.models._families.gaussian import Gaussian
from gazezoo.models._phase.model import SequenceModel
from gazezoo.models._phase.variables import Capacity, ChainState, Parameters
from gazezoo.models._phase.zoo import DPMixture, HDPTopics, InfiniteHMM, NestedHMM, PhaseHMM, StickyHMM
from gazezoo.models._rvm.kernels import gaussian_kernel, linear_kernel
from gazezoo.models._rvm.model import ProbitRVM, RVMData
from gazezoo.models._sequences import Sequences

__all__ = [
    "Capacity",
    "Categorical",
    "CentredFamily",
    "ChainState",
    "DPMixture",
    "DiagonalGaussian",
    "Family",
    "Gaussian",
    "HDPTopics",
    "InfiniteHMM",
    "NestedHMM",
    "Parameters",
    "PhaseHMM",
    "ProbitRVM",
    "RVMData",
    "SequenceModel",
    "Sequences",
    "StickyHMM",
    "gaussian_kernel",
    "linear_kernel",
]
