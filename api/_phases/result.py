"""`PhaseFit`: what `fit_phases` returns."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._phases import scores
from gazezoo._phases.diagnostics import load_arviz
from gazezoo._phases.sampling import Run
from gazezoo._phases.tables import FitTables
from gazezoo._phases.text import describe_fit
from gazezoo._run_folder import prepare, write_summary
from gazezoo.features._study import Study
from gazezoo.features._write import write_table
from gazezoo.models import PhaseHMM, Sequences
from gazezoo.models._errors import InputError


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

    def score(self, data: Sequences) -> Float[np.ndarray, " trials"]:
        """Each trial's log predictive, averaged over the best chain's draws.

        Prepare new tables with `align(..., like=fit.data)`.
        """
        if (
            isinstance(data, Study)
            and isinstance(self.data, Study)
            and data.encoding is not self.data.encoding
        ):
            raise InputError(
                "These data have their own scaling and vocabulary. Use align(..., like=fit.data)."
            )
        draws = self._run.draws[self.summary["best_chain"] - 1]
        return scores.pool(scores.of_parameters(self.model, [draw.parameters for draw in draws], data))

    def to_arviz(self) -> Any:
        """The traces after warm-up, of quantities that ignore labels."""
        arviz = load_arviz()
        posterior = {name: trace[:, self._run.num_warmup :] for name, trace in self._run.traces.items()}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables as CSV files, and `summary.json`. A folder that holds a run is refused."""
        out = Path(folder)
        prepare(out)
        for name in FitTables._fields:
            write_table(getattr(self, name), out / f"{name}.csv")
        write_summary(out, "phases", self.settings, self.seed, self.summary)

    def __repr__(self) -> str:
        return describe_fit(self)
