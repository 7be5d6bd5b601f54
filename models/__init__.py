"""Generative models as pure JAX functions over Equinox pytrees."""

from typing import TYPE_CHECKING

from gazezoo.models._lazy import on_first_use

if TYPE_CHECKING:
    from gazezoo.models._families.autoregressive import Autoregressive
    from gazezoo.models._families.categorical import Categorical
    from gazezoo.models._families.diagonal import DiagonalGaussian
    from gazezoo.models._families.family import CentredFamily, Family
    from gazezoo.models._families.gaussian import Gaussian
    from gazezoo.models._families.inputs import Inputs
    from gazezoo.models._families.numpyro_family import NumPyroFamily
    from gazezoo.models._families.poisson import Poisson
    from gazezoo.models._families.product import Product
    from gazezoo.models._families.student_t import StudentT
    from gazezoo.models._families.von_mises import VonMises
    from gazezoo.models._parts.process import PhaseProcess
    from gazezoo.models._parts.stream import Stream
    from gazezoo.models._phase.compose import States, Topics, compose
    from gazezoo.models._phase.model import SequenceModel
    from gazezoo.models._phase.observed import Observed
    from gazezoo.models._phase.ordered import OrderedPhases
    from gazezoo.models._phase.phases import MarkovPhases
    from gazezoo.models._phase.simulation import Simulation
    from gazezoo.models._phase.variables import (
        Capacity,
        ChainState,
        Labels,
        Overflow,
        Parameters,
        SharedStates,
        SharedTopics,
    )
    from gazezoo.models._phase.zoo import DPMixture, HDPTopics, InfiniteHMM, NestedHMM, PhaseHMM, StickyHMM
    from gazezoo.models._rvm.kernels import gaussian_kernel, linear_kernel
    from gazezoo.models._rvm.model import ProbitRVM, RVMData
    from gazezoo.models._sequences import Sequences
else:  # The readers raise this package's errors, and should not wait for JAX.
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "_families.autoregressive": ["Autoregressive"],
            "_families.categorical": ["Categorical"],
            "_families.diagonal": ["DiagonalGaussian"],
            "_families.family": ["CentredFamily", "Family"],
            "_families.gaussian": ["Gaussian"],
            "_families.inputs": ["Inputs"],
            "_families.numpyro_family": ["NumPyroFamily"],
            "_families.poisson": ["Poisson"],
            "_families.product": ["Product"],
            "_families.student_t": ["StudentT"],
            "_families.von_mises": ["VonMises"],
            "_parts.process": ["PhaseProcess"],
            "_parts.stream": ["Stream"],
            "_phase.compose": ["States", "Topics", "compose"],
            "_phase.model": ["SequenceModel"],
            "_phase.observed": ["Observed"],
            "_phase.ordered": ["OrderedPhases"],
            "_phase.phases": ["MarkovPhases"],
            "_phase.simulation": ["Simulation"],
            "_phase.variables": [
                "Capacity",
                "ChainState",
                "Labels",
                "Overflow",
                "Parameters",
                "SharedStates",
                "SharedTopics",
            ],
            "_phase.zoo": ["DPMixture", "HDPTopics", "InfiniteHMM", "NestedHMM", "PhaseHMM", "StickyHMM"],
            "_rvm.kernels": ["gaussian_kernel", "linear_kernel"],
            "_rvm.model": ["ProbitRVM", "RVMData"],
            "_sequences": ["Sequences"],
        },
    )

__all__ = [
    "Autoregressive",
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
    "Inputs",
    "Labels",
    "MarkovPhases",
    "NestedHMM",
    "NumPyroFamily",
    "Observed",
    "OrderedPhases",
    "Overflow",
    "Parameters",
    "PhaseHMM",
    "PhaseProcess",
    "Poisson",
    "ProbitRVM",
    "Product",
    "RVMData",
    "SequenceModel",
    "Sequences",
    "SharedStates",
    "SharedTopics",
    "Simulation",
    "States",
    "StickyHMM",
    "Stream",
    "StudentT",
    "Topics",
    "VonMises",
    "compose",
    "gaussian_kernel",
    "linear_kernel",
]
