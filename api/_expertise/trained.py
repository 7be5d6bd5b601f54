"""The procedure that a study evaluated, trained on all its observers, for classifying new ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from gazezoo._expertise.fitter import Binning, binned
from gazezoo._expertise.protocol import OuterFold, Protocol
from gazezoo.features._histograms import ObserverEvents
from gazezoo.inference._drivers.devices import in_float64
from gazezoo.inference._rvm.fit import RVMFit
from gazezoo.inference._rvm.methods import fit_with_room, kernel_exponents, predict_rvm
from gazezoo.models._rvm.model import RVMData

NUM_CHAINS = 4


class Member(NamedTuple):
    """One candidate's fit, and its share of the average."""

    share: float
    scales: Float[np.ndarray, " sources"]
    fit: RVMFit


@dataclass(frozen=True)
class Trained:
    binnings: list[Binning]
    features: Float[np.ndarray, "sources observers bins"]
    members: list[Member]
    weight_uncertainty: bool

    @classmethod
    def by(cls, protocol: Protocol, rng: np.random.Generator, labels: Int[np.ndarray, " observers"]) -> Self:
        fitter, everyone = protocol.fitter, np.arange(len(labels))
        shares = protocol.shares([OuterFold(rng, [protocol.headline], everyone, labels)], [rng])[0][0]
        features, members = fitter.features(everyone), []
        # One model is kept, so it can afford longer chains than the thousands that were evaluated.
        longer = replace(fitter.method, num_chains=NUM_CHAINS, num_warmup=300, num_samples=100, thinning=10)
        with in_float64():
            seed = int(rng.integers(2**31))
            for candidate, share in shares.items():
                allowed, scales = map(np.array, candidate)
                exponents = kernel_exponents(features, features, scales)
                data = RVMData(exponents, *jax.device_put((labels, np.ones(len(labels), bool))))
                fit, factors = fit_with_room(seed, longer, data, scales > 0, allowed)
                members.append(Member(float(share), scales * factors, fit))
        return cls(fitter.binnings(everyone), features, members, fitter.weight_uncertainty)

    def probabilities(self, events: Sequence[ObserverEvents]) -> Float[np.ndarray, "observers classes"]:
        new, each = binned(events, self.binnings), []
        with in_float64():
            for share, scales, fit in self.members:
                exponents = kernel_exponents(new, self.features[:, fit.indices], scales)
                each.append(share * np.exp(predict_rvm(fit, exponents, scales > 0, self.weight_uncertainty)))
        return np.asarray(np.sum(each, 0))

    def pack(self) -> dict[str, Any]:
        """The names here, and those of `Binning` and `RVMFit`, are the stored format."""
        members = [member._asdict() | {"fit": member.fit._asdict()} for member in self.members]
        return asdict(self) | {"binnings": [one._asdict() for one in self.binnings], "members": members}

    @classmethod
    def unpack(cls, plain: dict[str, Any]) -> Self:
        members = [Member(one["share"], one["scales"], RVMFit(**one["fit"])) for one in plain["members"]]
        binnings = [Binning(**one) for one in plain["binnings"]]
        return cls(binnings, plain["features"], members, plain["weight_uncertainty"])
