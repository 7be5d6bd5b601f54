"""`ExpertiseStudy`: what `study_expertise` returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from gazezoo._arviz import inference_data
from gazezoo._checkpoints import finishing
from gazezoo._expertise import storage, text
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import NEWCOMERS, stream
from gazezoo._expertise.output import write_run
from gazezoo._expertise.protocol import Protocol
from gazezoo._expertise.result import Findings, prediction_table
from gazezoo._expertise.settings import Settings
from gazezoo._expertise.trained import NUM_CHAINS, Trained
from gazezoo._run_folder import REPORT, write_text
from gazezoo.features._histograms import ObserverEvents
from gazezoo.features._read import read_fixations
from gazezoo.features._scanpath_events import EventSource, with_gaze_shifts
from gazezoo.models._errors import InputError

_PLAIN = "skipped_conditions", "settings", "seed"


@dataclass(frozen=True, repr=False)
class ExpertiseStudy(Findings):
    """What `study_expertise` found. Print it for the verdict and the tables.

    Attributes
    ----------
    summary : dict
        The measures and tests, as in `summary.json`.
    predictions, baselines, subsets, distributions : Polars tables
    null_scores : array
        The test statistic under each shuffle of the labels.
    conditions : dict
        With `by`, those same attributes for each condition.
    skipped_conditions : dict
        The reason, for each condition that could not be analysed.
    settings, seed
        What the study was asked to do.
    """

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

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        stimuli: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the tables, `report.html`, `summary.json`, and the model that `gazezoo.load` opens.

        The folder must not hold another run, unless `overwrite` is set. `stimuli` is a folder of images
        named after the stimuli, for the report to draw scanpaths on.
        """
        from gazezoo._report import expertise_report

        out = Path(folder)
        extra = {"verdict": self.verdict, "skipped_conditions": self.skipped_conditions}
        with finishing(out, "expertise", self._pack(), overwrite):
            write_text(out / REPORT, expertise_report(self, stimuli=stimuli))
            write_run(out, self, self.conditions, extra, self.settings, self.seed)

    def _pack(self) -> dict[str, Any]:
        return {
            "identity": self._identity,
            "progress": self._progress,
            "findings": storage.pack_findings(self),
            "conditions": {name: storage.pack_findings(one) for name, one in self.conditions.items()},
            "cohort": storage.pack_cohort(self._cohort, self._scanpaths, self.settings["by"]),
            "model": self._trained.pack(),
            **{name: getattr(self, name) for name in _PLAIN},
        }

    @classmethod
    def _unpack(cls, plain: dict[str, Any]) -> Self:
        return cls(
            **plain["findings"],
            **{name: plain[name] for name in _PLAIN},
            conditions={name: Findings(**one) for name, one in plain["conditions"].items()},
            _settings=Settings(**{field.name: plain["settings"][field.name] for field in fields(Settings)}),
            _cohort=storage.unpack_cohort(plain["cohort"]),
            _scanpaths=plain["cohort"]["scanpaths"],
            _loaded=Trained.unpack(plain["model"]),
            _identity=plain["identity"],
            _progress=plain["progress"],
        )
