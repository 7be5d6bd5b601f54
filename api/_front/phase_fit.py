"""`PhaseFit`: what `fit_phases` returns."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from gazezoo._arviz import inference_data
from gazezoo._checkpoints import finishing
from gazezoo._diagnosis.result import LabelPrediction
from gazezoo._fit.archive import pack_fit, unpack_fit
from gazezoo._fit.tables import FitTables
from gazezoo._front.any_fit import Fit
from gazezoo._phases.categories import state_areas
from gazezoo._phases.comparison import GroupComparison
from gazezoo._phases.text import describe_fit
from gazezoo._run_folder import REPORT, write_summary, write_text
from gazezoo.features._write import write_table
from gazezoo.models import Family, PhaseHMM, SequenceModel
from gazezoo.models._errors import GazezooWarning, InputError

_OPTIONAL_TABLES = "sensitivity", "prediction_scores", "predictions", "state_areas", "group_differences"


def require_storable(model: PhaseHMM, remedy: str) -> None:
    if isinstance(family := model._settings().get("emissions"), Family):
        raise InputError(
            f"A phase study with your own family, {type(family).__name__}, cannot be stored, because it "
            f"must open without your code. {remedy}, or use gazezoo.fit, which stores any model."
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PhaseFit(Fit):
    """A fitted phase model. Print it for the findings in words. It has all that a `Fit` has.

    Phases, states and components are the consensus of all chains, and topics come from one draw. They
    are numbered from 1: phases in the order in which they tend to occur, and the others by size.

    Attributes:
        steps: Each step's phase, that phase's probability, and its state, component and `state_certainty`.
        words: Each word's phase and topic.
        trials: Each trial's shares of phases, states and topics.
        topics: Each topic's likeliest words, and its `recurrence` in the other chains.
        components: Each component's size and median features.
        summary: Counts, convergence and scores, as in `summary.json`.
        settings: What the fit was asked to do.
        seed: Its seed.
        model: The model that was fitted.
        data: The data that it was fitted to, without any held-out trials.
    """

    model: PhaseHMM

    @property
    def state_areas(self) -> pl.DataFrame:
        """Each state's `n_steps` and `share` in each `area` of interest. Empty for other gaze features."""
        return state_areas(self)

    def to_arviz(self) -> Any:
        """The traces after warm-up, of quantities that ignore labels."""
        return inference_data(
            {name: trace[:, self._run.num_warmup :] for name, trace in self._run.traces.items()}
        )

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        stimuli: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        prediction: LabelPrediction | None = None,
        sensitivity: pl.DataFrame | None = None,
        comparison: GroupComparison | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the tables, `report.html`, `summary.json`, and the model that `gazezoo.load` opens.

        Args:
            folder: It must not hold another run, unless `overwrite` is set.
            stimuli: A folder of images named after the stimuli, for the report to draw scanpaths on.
            prediction: A result of `predict_labels`, to save and report with the fit.
            sensitivity: A result of `topic_sensitivity`, likewise.
            comparison: A result of `compare_groups`, likewise.
        """
        from gazezoo._report import phases_report

        require_storable(self.model, "Write its tables, as in fit.steps.write_csv(path)")
        out, summary = Path(folder), self.summary
        tables = {name: getattr(self, name) for name in FitTables._fields} | {"sensitivity": sensitivity}
        if prediction is not None:
            tables |= {"prediction_scores": prediction.scores, "predictions": prediction.predictions}
            summary = summary | {"prediction": prediction.summary}
        if len(areas := self.state_areas):
            tables["state_areas"] = areas
        if comparison is not None:
            tables["group_differences"] = comparison.differences
            summary = summary | {"comparison": comparison.summary}
        with finishing(out, "phases", pack_fit(self, "phases", self.model._settings()), overwrite):
            for name in dict.fromkeys([*tables, *_OPTIONAL_TABLES]):
                if (table := tables.get(name)) is not None:
                    write_table(table, out / f"{name}.csv")
                elif overwrite and (out / f"{name}.csv").exists():
                    kept = (out / f"{name}.csv").replace(out / f"{name}_earlier.csv")
                    message = (
                        f"{name}.csv was not asked for again, so it is no part of this run. It is now {kept}."
                    )
                    warnings.warn(message, GazezooWarning, stacklevel=2)
            report = phases_report(
                self, stimuli=stimuli, prediction=prediction, sensitivity=sensitivity, comparison=comparison
            )
            write_text(out / REPORT, report)
            write_summary(out, "phases", self.settings, self.seed, summary)

    @classmethod
    def _unpack(cls, plain: dict[str, Any], model: SequenceModel | None = None) -> Self:
        return cls(**unpack_fit(plain, lambda train: PhaseHMM.for_data(train, **plain["model"])))

    def __repr__(self) -> str:
        return describe_fit(self)
