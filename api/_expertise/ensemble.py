"""What the histogram search fits: the bins of a training set, and an average of RVMs on those histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from gazezoo._evaluation.folds import Fold
from gazezoo._expertise.cohort import RowData
from gazezoo.features._histograms import ObserverEvents
from gazezoo.inference._drivers.devices import in_float64
from gazezoo.inference._rvm.fit import RVMFit
from gazezoo.inference._rvm.methods import Method, fit_with_room, kernel_exponents, predict_rvm
from gazezoo.models import InputError
from gazezoo.models._rvm.kernels import column_scales
from gazezoo.models._rvm.model import RVMData

_NUM_CHAINS = 4
Features = Float[np.ndarray, "sources observers bins"]


def learn_bins(
    events: Sequence[ObserverEvents], train: Int[np.ndarray, " train"], equal_widths: bool
) -> list[dict[str, np.ndarray]]:
    """Return what the training observers fix about each source: its edges, and each bin's mean and spread."""
    bins = []
    for source in events:
        edges = source.equal_edges() if equal_widths else source.quantile_edges(train)
        mean, spread = column_scales(source.histograms(edges)[train])
        bins.append({"edges": edges, "mean": mean, "spread": spread})
    return bins


def standardised(events: Sequence[ObserverEvents], bins: Sequence[Mapping[str, np.ndarray]]) -> Features:
    """Return everyone's standardised histograms. Spare bins are zero."""
    features = np.zeros((len(events), len(events[0].counts), max(len(own["mean"]) for own in bins)))
    for padded, source, own in zip(features, events, bins, strict=True):
        padded[:, : len(own["mean"])] = (source.histograms(own["edges"]) - own["mean"]) / own["spread"]
    return features


class Ensemble(NamedTuple):
    """The names here, those of the dicts and those of `RVMFit` are the stored format."""

    binnings: list[dict[str, np.ndarray]]
    features: Features
    members: list[dict[str, Any]]
    """Each has its `share` of the average, its kernels' `scales`, and the fields of its `fit`."""
    weight_uncertainty: bool

    @classmethod
    def of(
        cls,
        events: Sequence[ObserverEvents],
        fold: Fold,
        shares: Mapping[Any, float],
        method: Method,
        paper: bool,
    ) -> Self:
        """Return the fits to a fold's training rows of the candidates that have shares."""
        bins, members = learn_bins(events, fold.train, paper), []
        features = standardised(events, bins)[:, fold.train]
        # One model is kept, so it can afford longer chains than the thousands that were evaluated.
        longer = replace(method, num_chains=_NUM_CHAINS, num_warmup=300, num_samples=100, thinning=10)
        with in_float64():
            for candidate, share in shares.items():
                allowed, scales = map(np.array, candidate)
                exponents = kernel_exponents(features, features, scales)
                data = RVMData(exponents, *jax.device_put((fold.labels, np.ones(len(fold.labels), bool))))
                fit, factors = fit_with_room(fold.seed, longer, data, scales > 0, allowed)
                members.append({"share": float(share), "scales": scales * factors, "fit": fit._asdict()})
        return cls(bins, features, members, not paper)

    def probabilities(self, new: RowData) -> Float[np.ndarray, "observers classes"]:
        """Return each new person's probability of each class."""
        for events in new.events:
            if not events.counts.all():
                names = ", ".join(new.rows["participant"].filter(events.counts == 0))
                raise InputError(f"The source {events.source.name!r} has no events for participants {names}.")
        features, each = standardised(new.events, self.binnings), []
        with in_float64():
            for member in self.members:
                fit, scales = RVMFit(**member["fit"]), member["scales"]
                exponents = kernel_exponents(features, self.features[:, fit.indices], scales)
                logs = predict_rvm(fit, exponents, scales > 0, self.weight_uncertainty)
                each.append(member["share"] * np.exp(logs))
        return np.asarray(np.sum(each, 0))

    def draws(self) -> dict[str, np.ndarray]:
        """Return the Gibbs draws, by chain, draw and candidate."""
        names = "weights", "kernel_weights"
        stacked = {name: np.stack([member["fit"][name] for member in self.members], 1) for name in names}
        return {name: values.reshape(_NUM_CHAINS, -1, *values.shape[1:]) for name, values in stacked.items()}
