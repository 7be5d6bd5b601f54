"""`FitResult`: a fit as plain data, which is all that figures and reports need of it."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._fit import scores
from gazezoo._fit.arrays import as_sequences
from gazezoo._fit.clusters import clusters_as_states
from gazezoo._fit.consensus import spaced
from gazezoo._fit.kinds import ByKind, nested_levels, pooled_kinds
from gazezoo._fit.labelling import Labeller
from gazezoo._fit.pooled_labelling import PooledLabeller
from gazezoo._fit.sampling import Run
from gazezoo._fit.tables import Decoding, tabulate, withhold_certainty
from gazezoo.features._study import Study, encode, encoding_of, tables_of, with_new_contexts
from gazezoo.features._tables import Tables
from gazezoo.inference import Draw
from gazezoo.models import GazezooWarning, InputError, SequenceModel, Sequences


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitResult:
    """What `Fit` and `PhaseFit` hold."""

    steps: pl.DataFrame
    words: pl.DataFrame
    trials: pl.DataFrame
    topics: pl.DataFrame
    components: pl.DataFrame
    summary: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    model: SequenceModel
    data: Sequences
    _run: Run
    _tables: Tables
    """With the held-out trials. Its rows are those of `steps`, `words` and `trials`."""
    _chosen: int
    """Which of the best chain's draws is the representative one."""
    _identity: dict[str, Any]

    @cached_property
    def _draws(self) -> list[list[Draw]]:
        return clusters_as_states(self.model, self._run.draws)

    @cached_property
    def _labeller(self) -> Labeller:
        single = self.model, self.data, self._draws[self.summary["best_chain"] - 1], self._chosen
        if not self.settings["consensus"]:
            return Labeller(*single)
        steps = self.steps.filter(~self.trials["held_out"].gather(self._tables.steps["sequence"]))
        pooled = pooled_kinds(self.model)
        kinds = (
            "phase",
            *pooled,
            *(kind for kind, outer in nested_levels(self.model).items() if outer in pooled),
        )
        stored = ByKind({kind: steps[kind].drop_nulls().to_numpy() for kind in kinds})
        return PooledLabeller(*single, [draw for chain in self._draws for draw in spaced(chain)], stored)

    @property
    def _held_out(self) -> Sequences | None:
        held = self.trials["held_out"].to_numpy()
        return (
            with_new_contexts(encode(self._tables.select(held), encoding_of(self.data)), self.data)
            if held.any()
            else None
        )

    def _prepared(self, data: Any) -> Sequences:
        if isinstance(data, Study) and not encoding_of(data).same_as(encoding_of(self.data)):
            raise InputError(
                "These data have their own scaling and vocabulary. Use align(..., like=fit.data)."
            )
        prepared = with_new_contexts(as_sequences(data, self.model, like=self.data), self.data)
        self.model.check_data(prepared, unknown_groups=True)
        return prepared

    def log_likelihood(self, data: Any) -> Float[np.ndarray, " trials"]:
        """Each sequence's log predictive, averaged over the best chain's draws.

        Give the data in the form that was fitted, and prepare new tables with `align(..., like=fit.data)`.
        Words that the fit never saw add nothing, which flatters their trials, so a warning counts them.
        """
        data = self._prepared(data)
        if isinstance(data, Study) and data.num_unseen_words:
            message = f"{data.num_unseen_words:,} words are new to the fit: they get no topic and no score."
            warnings.warn(message, GazezooWarning, stacklevel=2)
        parameters = [draw.parameters for draw in self._run.draws[self.summary["best_chain"] - 1]]
        return scores.pool(scores.of_parameters(self.model, parameters, data))

    def decode(self, data: Any) -> Decoding:
        """Label new sequences with this fit's phases, states and topics: `steps`, `words` and `trials`.

        Give the data in the form that was fitted, and prepare new tables with `align(..., like=fit.data)`.
        Gaze alone or words alone will do. A word that the fit never saw keeps its row, with no topic.
        """
        data, labeller = self._prepared(data), self._labeller
        every = np.ones(data.num_sequences, bool)
        found = tabulate(tables_of(data), [(every, labeller.label(data))], labeller)
        return found._replace(steps=withhold_certainty(found.steps, self.model, self.summary))
