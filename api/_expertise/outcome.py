"""`ExpertiseResult`: a finished study, as the figures and the report read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from gazezoo._arviz import inference_data
from gazezoo._expertise import storage, text
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import NEWCOMERS, stream
from gazezoo._expertise.protocol import Protocol
from gazezoo._expertise.result import Findings, prediction_table
from gazezoo._expertise.settings import Settings
from gazezoo._expertise.trained import NUM_CHAINS, Trained
from gazezoo.features._histograms import ObserverEvents
from gazezoo.features._read import read_fixations
from gazezoo.features._scanpath_events import EventSource, with_gaze_shifts
from gazezoo.models._errors import InputError


@dataclass(frozen=True, repr=False)
class ExpertiseResult(Findings):
    """The findings overall and by condition, with the people and fixations that they came from."""

    conditions: dict[str, Findings]
    skipped_conditions: dict[str, str]
    settings: dict[str, Any]
    seed: int
    _settings: Settings
    _cohort: Cohort
    _scanpaths: pl.DataFrame
    """The fixations of everyone in the study, with their gaze shifts."""
    _identity: dict[str, Any]
    _progress: dict[str, Any]
    _loaded: Trained | None = None

    @cached_property
    def _trained(self) -> Trained:
        if self._loaded is not None:
            return self._loaded
        protocol = Protocol(self._settings, self._cohort.events, np.bincount(self._cohort.labels))
        return Trained.by(protocol, stream(self.seed, NEWCOMERS), self._cohort.labels)

    @property
    def verdict(self) -> str:
        """The finding, in a few plain sentences."""
        return text.verdict(self, self._settings)

    def __repr__(self) -> str:
        return text.describe(self, self._settings, self.conditions, self.skipped_conditions)

    def classify(self, fixations: Any, *, sources: Sequence[EventSource] = ()) -> pl.DataFrame:
        """Classify new people by the procedure that was evaluated, trained on everyone in the study.

        A saved study holds no code, so after `gazezoo.load` pass any `sources` of your own again.
        """
        new = read_fixations(fixations)
        names = sorted(set(new["participant"]))
        new = with_gaze_shifts(new, self.settings["max_pause_ms"], self.settings["by"])
        used = storage.usable_sources([events.source for events in self._cohort.events], sources)
        probabilities = self._trained.probabilities([ObserverEvents(source, new, names) for source in used])
        return prediction_table(names, self._cohort.classes, probabilities)

    def to_arviz(self) -> Any:
        """The Gibbs draws of the model that `classify` uses. Their third axis is its candidate kernels."""
        if self._settings.method != "gibbs":
            raise InputError(f"{self._settings.method} finds one best fit, so it has no draws. Gibbs has.")
        draws = {
            name: np.stack([getattr(member.fit, name) for member in self._trained.members], 1)
            for name in ("weights", "kernel_weights")
        }
        return inference_data({name: x.reshape(NUM_CHAINS, -1, *x.shape[1:]) for name, x in draws.items()})
