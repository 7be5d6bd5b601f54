"""The procedure that a study evaluated, trained on all its observers, for classifying new ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo._expertise.fitter import Binning, binned
from gazezoo._expertise.many_fits import kernel_exponents
from gazezoo._expertise.protocol import Protocol, Question
from gazezoo.features._histograms import ObserverEvents
from gazezoo.inference._rvm.devices import in_float64
from gazezoo.inference._rvm.fit import RVMFit, predict_log_probabilities
from gazezoo.inference._rvm.learn_scales import rescale
from gazezoo.inference._rvm.methods import Method, fit_rvm
from gazezoo.models._rvm.model import RVMData

NUM_CHAINS = 4


class Member(NamedTuple):
    """One candidate's fit, and its share of the average."""

    share: float
    scales: Float[np.ndarray, " sources"]
    fit: RVMFit


@jax.jit(static_argnums=1)
def _fit(
    key: PRNGKeyArray,
    method: Method,
    features: Float[Array, "sources observers bins"],
    labels: Int[Array, " observers"],
    allowed: Bool[Array, " sources"],
    scales: Float[Array, " sources"],
) -> tuple[RVMFit, Float[Array, " sources"]]:
    data = RVMData(kernel_exponents(features, features, scales), labels, jnp.ones(len(labels), bool))
    fit, factors = fit_rvm(key, method, data, scales > 0, allowed)
    return fit, scales * factors


@jax.jit(static_argnums=3)
def _predict(member: Member, new: Array, features: Array, weight_uncertainty: bool) -> Array:
    exponents = kernel_exponents(new, features[:, member.fit.indices], jnp.asarray(member.scales))
    grams = rescale(exponents, jnp.asarray(member.scales > 0), jnp.ones(len(new)))
    return member.share * jnp.exp(predict_log_probabilities(member.fit, grams, weight_uncertainty))


@dataclass(frozen=True)
class Trained:
    binnings: list[Binning]
    features: Float[np.ndarray, "sources observers bins"]
    members: list[Member]
    weight_uncertainty: bool

    @classmethod
    def by(cls, protocol: Protocol, rng: np.random.Generator, labels: Int[np.ndarray, " observers"]) -> Self:
        fitter, everyone = protocol.fitter, np.arange(len(labels))
        ((shares,),) = protocol.shares([Question(rng, [protocol.headline], everyone, labels)], [rng])
        features, members = fitter.features(everyone), []
        # One model is kept, so it can afford longer chains than the thousands that were evaluated.
        longer = replace(fitter.method, num_chains=NUM_CHAINS, num_warmup=300, num_samples=100, thinning=10)
        with in_float64():
            key = jax.random.key(rng.integers(2**31))
            for candidate, share in shares.items():
                method, arguments = longer, (features, labels, *map(np.array, candidate))
                while (found := jax.device_get(_fit(key, method, *arguments)))[0].saturated:
                    method = replace(method, num_slots=2 * method.num_slots)
                members.append(Member(float(share), found[1], found[0]))
        return cls(fitter.binnings(everyone), features, members, fitter.weight_uncertainty)

    def probabilities(self, events: Sequence[ObserverEvents]) -> Float[np.ndarray, "observers classes"]:
        new = binned(events, self.binnings)
        with in_float64():
            each = [_predict(member, new, self.features, self.weight_uncertainty) for member in self.members]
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
