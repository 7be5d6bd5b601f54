"""`PhaseFit`: what `fit_phases` returns."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._arviz import inference_data
from gazezoo._checkpoints import finishing
from gazezoo._phases import scores, storage
from gazezoo._phases.categories import state_areas
from gazezoo._phases.labelling import Labeller
from gazezoo._phases.sampling import Run
from gazezoo._phases.tables import Decoding, FitTables, tabulate
from gazezoo._phases.text import describe_fit
from gazezoo._run_folder import REPORT, write_summary, write_text
from gazezoo.features._study import Study, Tables, describe, encode, with_new_contexts
from gazezoo.features._write import write_table
from gazezoo.models import PhaseHMM, Sequences
from gazezoo.models._errors import GazezooWarning, InputError
from gazezoo.models._phase.model import require_sequences

if TYPE_CHECKING:
    from gazezoo._diagnosis.result import LabelPrediction
    from gazezoo._phases.comparison import GroupComparison

_OPTIONAL_TABLES = "sensitivity", "prediction_scores", "predictions", "state_areas", "group_differences"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PhaseFit:
    """A fitted phase model. Print it for the findings in words.

    Labels come from one representative draw and are numbered from 1: phases in the order in which
    they tend to occur, and states, components and topics by size.

    Attributes:
        steps: Each step's phase, that phase's probability, and its state and component.
        words: Each word's phase and topic.
        trials: Each trial's shares of phases, states and topics.
        topics: Each topic's likeliest words.
        components: Each component's size and median features.
        summary: Counts, convergence and scores, as in `summary.json`.
        settings: What the fit was asked to do.
        seed: Its seed.
        model: The model that was fitted.
        data: The data that it was fitted to, without any held-out trials.
    """

    steps: pl.DataFrame
    words: pl.DataFrame
    trials: pl.DataFrame
    topics: pl.DataFrame
    components: pl.DataFrame
    summary: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    model: PhaseHMM
    data: Sequences
    _run: Run
    _tables: Tables
    """With the held-out trials. Its rows are those of `steps`, `words` and `trials`."""
    _chosen: int
    """Which of the best chain's draws is the representative one."""
    _identity: dict[str, Any]

    @property
    def state_areas(self) -> pl.DataFrame:
        """Each state's `n_steps` and `share` in each `area` of interest. Empty for other gaze features."""
        return state_areas(self)

    @property
    def _labeller(self) -> Labeller:
        return Labeller(self.model, self.data, self._run.draws[self.summary["best_chain"] - 1], self._chosen)

    def _prepared(self, data: Sequences) -> Sequences:
        if isinstance(data, Study) and not describe(data)[1].same_as(describe(self.data)[1]):
            raise InputError(
                "These data have their own scaling and vocabulary. Use align(..., like=fit.data)."
            )
        require_sequences(data)
        data = with_new_contexts(data, self.data)
        self.model._check(data, unknown_groups=True)
        return data

    def log_likelihood(self, data: Sequences) -> Float[np.ndarray, " trials"]:
        """Each trial's log predictive, averaged over the best chain's draws.

        Prepare new tables with `align(..., like=fit.data)`. Words that the fit never saw add nothing,
        which flatters their trials, so a warning counts them.
        """
        data = self._prepared(data)
        if isinstance(data, Study) and data.num_unseen_words:
            message = f"{data.num_unseen_words:,} words are new to the fit: they get no topic and no score."
            warnings.warn(message, GazezooWarning, stacklevel=2)
        parameters = [draw.parameters for draw in self._labeller.draws]
        return scores.pool(scores.of_parameters(self.model, parameters, data))

    def decode(self, data: Sequences) -> Decoding:
        """Label new trials with this fit's phases, states and topics: `steps`, `words` and `trials`.

        Prepare new tables with `align(..., like=fit.data)`. Gaze alone or words alone will do. A word
        that the fit never saw keeps its row, with a phase and no topic.
        """
        data, labeller = self._prepared(data), self._labeller
        every = np.ones(data.num_sequences, bool)
        return tabulate(describe(data)[0], [(every, labeller.label(data))], labeller.numbering)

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
        prediction: "LabelPrediction | None" = None,
        sensitivity: pl.DataFrame | None = None,
        comparison: "GroupComparison | None" = None,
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

        storage.require_storable(self.model.emissions, "Write its tables, as in fit.steps.write_csv(path).")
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
        with finishing(out, "phases", self._pack(), overwrite):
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

    def _pack(self) -> dict[str, Any]:
        return {
            "identity": self._identity,
            "progress": storage.pack_run(self._run),
            "model": self.model._settings(),
            "data": storage.pack_tables(self._tables),
            "encoding": storage.pack_encoding(describe(self.data)[1]),
            "tables": {name: getattr(self, name) for name in FitTables._fields},
            "representative_draw": self._chosen,
            **{name: getattr(self, name) for name in ("summary", "settings", "seed")},
        }

    @classmethod
    def _unpack(cls, plain: dict[str, Any]) -> Self:
        whole, held = storage.unpack_tables(plain["data"]), plain["tables"]["trials"]["held_out"].to_numpy()
        train = encode(whole.select(~held), storage.unpack_encoding(plain["encoding"]))
        return cls(
            **plain["tables"],
            **{name: plain[name] for name in ("summary", "settings", "seed")},
            model=PhaseHMM.for_data(train, **plain["model"]),
            data=train,
            _run=storage.unpack_run(plain["progress"]),
            _tables=whole,
            _chosen=plain["representative_draw"],
            _identity=plain["identity"],
        )

    def __repr__(self) -> str:
        return describe_fit(self)
