"""`ExpertiseResult`: a finished study, as the figures and the report read it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from gazezoo._arviz import inference_data
from gazezoo._evaluation.folds import units_of
from gazezoo._evaluation.threads import in_a_thread
from gazezoo._expertise import storage, text
from gazezoo._expertise.cautions import cautions
from gazezoo._expertise.cohort import Cohort, events_by_row, numbered, rows_in
from gazezoo._expertise.cross_validate import NEWCOMERS, stream
from gazezoo._expertise.differences import DATA_UNIT, differences, feature_table
from gazezoo._expertise.evidence import require_evidence
from gazezoo._expertise.own_tables import features_of, like_the_studys, read_features
from gazezoo._expertise.protocol import Protocol
from gazezoo._expertise.result import Findings, prediction_table
from gazezoo._expertise.row_numbers import row_number_columns
from gazezoo._expertise.settings import Settings
from gazezoo._expertise.trained import NUM_CHAINS, Trained
from gazezoo._expertise.weighted import RowData, Weighted
from gazezoo.features._histograms import ObserverEvents
from gazezoo.features._read import read_fixations
from gazezoo.features._row_sources import Scanpaths
from gazezoo.features._scanpath_events import EventSource, with_gaze_shifts
from gazezoo.models import GazezooWarning, InputError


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
    _loaded: Trained | Weighted | None = None

    @cached_property
    def _row_data(self) -> RowData:
        return RowData.of(self._cohort, self._scanpaths)

    @cached_property
    def _trained(self) -> Trained | Weighted:
        if self._loaded is not None:
            return self._loaded
        cohort, settings = self._cohort, self._settings
        if settings.weighted:
            units = units_of(cohort.rows, settings.holdout_by)
            return in_a_thread(lambda: Weighted.by(self._row_data, cohort.labels, units, settings, self.seed))
        protocol = Protocol(settings, cohort.events, np.bincount(cohort.labels))
        return in_a_thread(lambda: Trained.by(protocol, stream(self.seed, NEWCOMERS), cohort.labels))

    @property
    def _unit(self) -> str:
        return str(self.settings.get("unit") or DATA_UNIT)

    @cached_property
    def features(self) -> pl.DataFrame:
        """Each row's label, plain measures and histograms."""
        return feature_table(self._cohort, self._row_data)

    @cached_property
    def differences(self) -> pl.DataFrame:
        """How the classes differ in each plain measure, with 95% intervals across people, the largest
        first.
        """
        return differences(self._cohort, self._row_data, self._unit)

    @property
    def verdict(self) -> str:
        """The finding, in a few plain sentences."""
        return text.verdict(self, self._settings)

    def __repr__(self) -> str:
        return text.describe(self, self._settings, self.conditions, self.skipped_conditions, self.differences)

    def classify(
        self,
        fixations: Any,
        *,
        sources: Sequence[EventSource] = (),
        features: Any = None,
        without_evidence: bool = False,
    ) -> pl.DataFrame:
        """Classify new people or trials by the procedure that was evaluated, trained on the whole study.

        Data that seem to be in other units are refused. A row that has too few fixations, or lies far outside
        the study's, gets a warning and a reason in the column `caution`. A saved study holds no code, so
        after `gazezoo.load` pass any `sources` of your own again. A study with `features` needs the new rows'
        too.

        A study that found nothing refuses, unless `without_evidence` is set. That is one whose permutation
        test gave p > 0.05, or, with fewer than 19 permutations, one whose AUC's interval reaches down to 0.5.
        """
        if not without_evidence:
            require_evidence(self, self.settings)
        cohort, model = self._cohort, self._trained
        new = with_gaze_shifts(read_fixations(fixations), self.settings["max_pause_ms"], self.settings["by"])
        if "duration_ms" not in self._scanpaths:
            new = new.drop("duration_ms", strict=False)
        elif "duration_ms" not in new and {"duration", "joint", "by direction", "trial"} & {
            *cohort.source_names
        }:
            raise InputError("The study used the fixations' durations, and the new fixations have none.")
        rows, tables = (
            rows_in(new, cohort.trials is not None),
            read_features(features, self.settings["label"]),
        )
        used = storage.usable_sources([events.source for events in cohort.events], sources)
        paths = Scanpaths(numbered(new, rows), len(rows), cohort.trials is not None)
        caution = cautions(self._row_data.paths, paths, rows, "place" in cohort.others)
        for name, table in cohort.tables.items():  # A run that was stored by 0.2 may have learned from them.
            if columns := row_number_columns(cohort.rows.hstack(table)):
                message = f"Do not trust these classes: {columns[0]!r} of {name} numbered the study's rows."
                warnings.warn(f"{message} Run the study again without it.", GazezooWarning, stacklevel=2)
        own = features_of(rows, like_the_studys(tables, cohort.tables))
        if isinstance(model, Weighted):
            found = model.probabilities(RowData(paths, events_by_row(used, new, rows), cohort.others, own))
        else:
            found = model.probabilities(
                [ObserverEvents(one, new, rows["participant"].to_list()) for one in used]
            )
        return prediction_table(rows, cohort.classes, found).with_columns(caution)

    def to_arviz(self) -> Any:
        """The Gibbs draws of the model that `classify` uses. Their third axis is its candidate kernels."""
        if self._settings.method != "gibbs":
            raise InputError(f"{self._settings.method} finds one best fit, so it has no draws. Gibbs has.")
        if isinstance(self._trained, Weighted):
            return inference_data({"weights": self._trained.machine.weights[None, :, None]})
        draws = {
            name: np.stack([getattr(member.fit, name) for member in self._trained.members], 1)
            for name in ("weights", "kernel_weights")
        }
        return inference_data({name: x.reshape(NUM_CHAINS, -1, *x.shape[1:]) for name, x in draws.items()})
