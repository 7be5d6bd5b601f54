"""`Fit`: what `gazezoo.fit` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo import models
from gazezoo._checkpoints import DENSITIES, edited_term
from gazezoo._fit import estimates
from gazezoo._fit.archive import pack_fit, unpack_fit
from gazezoo._fit.description import NeedsCodeError, describe_object, first_difference, rebuild
from gazezoo._fit.forecast import forecast
from gazezoo._fit.own_code import own_densities
from gazezoo._fit.quantities import Quantity, quantities
from gazezoo._fit.result import FitResult
from gazezoo._fit.tables import FitTables
from gazezoo._fit.text import describe_fit
from gazezoo._public.saving import save_run
from gazezoo.models import InputError, SequenceModel, Sequences


def _stored_model(plain: dict[str, Any], given: SequenceModel | None, data: Sequences) -> SequenceModel:
    described = plain["model"]
    if given is None:
        try:
            rebuilt: SequenceModel = rebuild(described)
        except NeedsCodeError as error:
            raise InputError(
                f"This run's model uses {error}, and a saved run holds no code. Build the same model again, "
                "and give it as gazezoo.load(folder, model=model)."
            ) from None
        # The class of the zoo says only how the model was made.
        kind: type[SequenceModel] = getattr(models, plain["settings"]["model"])
        return kind(rebuilt.phases, rebuilt.streams)
    if not isinstance(given, SequenceModel):
        raise InputError(f"model must be the model that was fitted, not {given!r}.")
    name = first_difference(described, describe_object(given))
    if name := name or edited_term(plain["identity"], {DENSITIES: own_densities(given, data)}):
        raise InputError(f"This run was fitted with another model: they differ in {name}.")
    return given


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(FitResult):
    """Any model, fitted. Print it for the findings in words.

    Labels come from the draw that agrees best with the others, and are numbered from 1:
    states and topics by size, and phases by when they occur, unless the model's own parts number them.
    The clusters of a `DPMixture` count as its states.

    Attributes:
        steps: Each step's `phase`, `state` and `component`, with probabilities, in the order of the data.
            Another stream's labels have its name in front, as in `left_state` and `said_topic`.
        words: Each word's phase and topic.
        trials: Each sequence's shares of phases, states and topics.
        topics: Each topic's likeliest words.
        components: Each component's size and median features. This and the tables of words and topics
            have a column `stream` if one of theirs is named neither `gaze` nor `words`.
        summary: Counts, convergence and scores, as in `summary.json`.
        settings: What the fit was asked to do.
        seed: Its seed.
        model: The model that was fitted.
        data: The data, as `Sequences`.
    """

    @cached_property
    def _quantities(self) -> list[Quantity]:
        return quantities(self)

    @cached_property
    def estimates(self) -> pl.DataFrame:
        """A row for each number of each `parameter`, from the draws of all chains, with labels aligned.

        Columns such as `state`, `to_state`, `phase` and `topic` say whose it is, and `entry` is its place
        in a vector or matrix, from 1. If the data were frames, `feature` gives that place by name.
        `estimate` is the posterior mean, and `low` and `high` bound the central 95%. `found_in` is the share
        of draws with a counterpart of that state or topic, and only those count. `r_hat` is null unless
        all do.
        """
        return estimates.estimate_table(self, self._quantities)

    @property
    def means(self) -> Float[np.ndarray, "states features"]:
        """The posterior mean of each state's mean, on the scale of the data given. State 1 is row 0.

        The `centres` of a chain's state are not these: they are a parameter of the means' prior.
        """
        for one in self._quantities:
            if one.name == "mean":
                return np.asarray(np.nanmean(one.values, (0, 1)))
        names = ", ".join(one.name for one in self._quantities)
        raise InputError(
            f"This model has no states with a mean among their parameters. fit.estimates has {names}."
        )

    def forecast(
        self,
        history: Any,
        steps: int = 20,
        *,
        of: str | None = None,
        num_draws: int = 200,
        covariates: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> Float[np.ndarray, "draws steps features"]:
        """Continuations of one sequence, drawn under the best chain's draws, on the scale of the data given.

        Args:
            history: The sequence so far, in the form that was fitted. Anchors play no part.
            steps: How far ahead.
            of: A stream's name. By default "gaze", or without it the only stream of numbers.
            num_draws: How many continuations.
            covariates: For a model that has any, their values at the future steps, by name.
            seed: Fixes the continuations.
        """
        return forecast(self, history, steps, of, num_draws, covariates or {}, seed)

    def to_arviz(self) -> Any:
        """The kept draws, aligned, and the `log_likelihood` of each sequence, for `arviz.loo`.

        Of states and topics, it has those that every draw has. Components and words are left out.
        """
        return estimates.to_arviz(self, self._quantities)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the tables, `report.html`, `trials.html`, `summary.json`, and the model for `gazezoo.load`.

        The folder must not hold another run, unless `overwrite` is set. No file of yours is replaced.
        """
        from gazezoo._report import fit_report, pages  # It loads Matplotlib.

        content = pack_fit(self, "fit", describe_object(self.model))
        tables = {name: getattr(self, name) for name in (*FitTables._fields, "estimates")}
        draw = pages(fit_report, self, None, estimates=self.estimates)
        save_run(folder, "fit", content, tables, self.summary, draw, overwrite)

    @classmethod
    def _unpack(cls, plain: dict[str, Any], model: SequenceModel | None = None) -> Self:
        return cls(**unpack_fit(plain, lambda data: _stored_model(plain, model, data)))

    def __repr__(self) -> str:
        return describe_fit(self, self.estimates)
