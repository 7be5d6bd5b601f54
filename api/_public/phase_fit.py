"""`PhaseFit`: what `fit_phases` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import polars as pl

from gazezoo._arviz import inference_data
from gazezoo._fit.archive import pack_fit, unpack_fit
from gazezoo._fit.tables import FitTables
from gazezoo._people import paper_tables
from gazezoo._people.comparison import GroupComparison
from gazezoo._people.strategies import Strategies
from gazezoo._phases.categories import state_areas
from gazezoo._phases.regions import as_areas
from gazezoo._phases.text import describe_fit
from gazezoo._prediction.result import LabelPrediction
from gazezoo._public.any_fit import Fit
from gazezoo._public.saving import save_run
from gazezoo._speech.area_topics import area_topics
from gazezoo._speech.lead import GazeLead
from gazezoo.models import Family, InputError, PhaseHMM, SequenceModel

_WHERE_THEY_APPLY = "state_areas", "states", "transitions", "regions", "area_topics"


def require_storable(model: PhaseHMM, remedy: str) -> None:
    if isinstance(family := model.settings().get("emissions"), Family):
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
        gaze_lead: The result of `find_gaze_lead` that a loaded run was saved with.
    """

    model: PhaseHMM
    gaze_lead: GazeLead | None = None
    _strategies: dict[str, Any] | None = None

    @cached_property
    def phase_times(self) -> pl.DataFrame:
        """For each trial and `phase`, the `onset` of its first step and its `length` over all visits.

        They are medians over the draws, with 95% intervals in `_low` and `_high`, and `p_occurs` is the
        share of draws that have the phase. The `unit` is seconds from the trial's first step, or steps if
        onsets are unknown. A held-out trial has no intervals.
        """
        return paper_tables.phase_times(self)

    @cached_property
    def states(self) -> pl.DataFrame:
        """Each eye state's `name` and `share`, and its features' means and covariances, unscaled."""
        return paper_tables.states(self)

    @cached_property
    def transitions(self) -> pl.DataFrame:
        """The `probability` of going from `state` (0 for a trial's start) to `to_state`, in each `phase`.

        A blank phase stands for all together. The 95% interval from `low` to `high` is for the population
        that the participants come from, or with one participant, for that person.
        """
        return paper_tables.transitions(self)

    @cached_property
    def participant_measures(self) -> pl.DataFrame:
        """Each participant's entropies in bits, shares, transitions, and phases' onsets and lengths."""
        return paper_tables.participant_measures(self)

    @cached_property
    def regions(self) -> pl.DataFrame:
        """With x and y among the features, the states as polygons that `align` takes as `aois`."""
        return as_areas(self)

    @property
    def area_topics(self) -> pl.DataFrame:
        """With a gaze lead, each topic's `share` of the words after an `area`, and its `lift` over chance."""
        return area_topics(self)

    @property
    def strategies(self) -> Strategies | None:
        """Those that a loaded run was saved with."""
        return None if self._strategies is None else Strategies._unpack(self._strategies, self)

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
        strategies: Strategies | None = None,
        gaze_lead: GazeLead | None = None,
        figures: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the tables, `report.html`, `trials.html`, `summary.json`, and the model for `gazezoo.load`.

        Args:
            folder: It must not hold another run, unless `overwrite` is set. No file of yours is replaced.
            stimuli: A folder of images named after the stimuli, for the report to draw scanpaths on.
            prediction: A result of `predict_labels`, to save and report with the fit.
            sensitivity: A result of `topic_sensitivity`, likewise.
            comparison: A result of `compare_groups`, likewise.
            strategies: A result of `find_strategies`, likewise. The saved run can then place new people.
            gaze_lead: A result of `find_gaze_lead`, likewise.
            figures: "pdf" or "svg", to write each figure of the report into the subfolder `figures` too.
        """
        from gazezoo._report import pages, phases_report

        require_storable(self.model, "Write its tables, as in fit.steps.write_csv(path)")
        if strategies is not None and not (
            isinstance(strategies, Strategies) and strategies._fit.steps.equals(self.steps)
        ):
            raise InputError("strategies must be the result of find_strategies for this fit.")
        if not isinstance(gaze_lead, GazeLead | None):
            raise InputError("gaze_lead must be a result of find_gaze_lead.")
        summary, content = dict(self.summary), pack_fit(self, "phases", self.model.settings())
        tables = {
            name: getattr(self, name) for name in (*FitTables._fields, "phase_times", "participant_measures")
        }
        tables |= {name: table for name in _WHERE_THEY_APPLY if len(table := getattr(self, name))}
        if sensitivity is not None:
            tables["sensitivity"] = sensitivity
        if prediction is not None:
            tables |= {"prediction_scores": prediction.scores, "predictions": prediction.predictions}
            summary["prediction"] = prediction.summary
        if comparison is not None:
            tables |= {"group_effects": comparison.effects, "group_measures": comparison.measures}
            summary["comparison"] = comparison.summary | {"verdict": comparison.verdict}
            summary["p_groups_differ"] = comparison.summary["p_groups_differ"]
        if (strategies := strategies or self.strategies) is not None:
            tables |= {"strategies": strategies.people, "strategy_scores": strategies.scores}
            tables["strategy_transitions"], content["strategies"] = strategies.transitions, strategies._pack()
            summary["strategies"] = strategies.summary | {"verdict": strategies.verdict}
            summary["n_strategies"] = strategies.summary["n_strategies"]
        if (gaze_lead := gaze_lead or self.gaze_lead) is not None:
            tables["gaze_leads"], content["gaze_lead"] = gaze_lead.gains, vars(gaze_lead)
            summary["gaze_lead"] = gaze_lead.summary | {"verdict": gaze_lead.verdict}
            summary |= {name: gaze_lead.summary[name] for name in ("gaze_lead_ms", "heldout_gain_from_gaze")}
        draw = pages(
            phases_report,
            self,
            figures,
            stimuli=stimuli,
            prediction=prediction,
            sensitivity=sensitivity,
            comparison=comparison,
            strategies=strategies,
            gaze_lead=gaze_lead,
        )
        save_run(folder, "phases", content, tables, summary, draw, overwrite)

    @classmethod
    def _unpack(cls, plain: dict[str, Any], model: SequenceModel | None = None) -> Self:
        fields = unpack_fit(plain, lambda train: PhaseHMM.for_data(train, **plain["model"]))
        lead = GazeLead(**plain["gaze_lead"]) if "gaze_lead" in plain else None
        return cls(**fields, gaze_lead=lead, _strategies=plain.get("strategies"))

    def __repr__(self) -> str:
        return describe_fit(self)
