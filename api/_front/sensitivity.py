"""How much a fit depends on the number of topics that it starts from."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from jax.sharding import Mesh
from sklearn.metrics import adjusted_rand_score

from gazezoo._front.fit_phases import fit_phases
from gazezoo._front.phase_fit import PhaseFit
from gazezoo.features._study import encode, encoding_of
from gazezoo.inference import Start
from gazezoo.models import Capacity, Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError


def check_starts(data: Sequences, starts: Sequence[int]) -> None:
    if not data.num_words:
        raise InputError("These data have no words, so no fit to them depends on a number of topics.")
    for start in starts:
        require_count("A starting number of topics", start)


def topic_sensitivity(
    fit: PhaseFit,
    starts: Sequence[int] = (12, 56),
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """Fit again from other numbers of topics, since a chain stays near the number that it starts with.

    Each start takes as long as the fit did. The table has a row for each and one for the fit itself:
    `starting_topics`, `n_topics`, `phase_agreement` with the fit (adjusted Rand index on the training
    steps), and `heldout_log_likelihood_per_step`, which is null if the fit had no holdout.
    With a `checkpoint` folder, each fit can be resumed from a folder inside it. The `mesh` is that of
    `fit_phases`.
    """
    check_starts(fit.data, starts)
    settings, held = fit.settings, fit.trials["held_out"].to_numpy()
    own, model_settings = Start(**settings["start"]), fit.model._settings()
    test = encode(fit._tables.select(held), encoding_of(fit.data)) if held.any() else None
    capacity = Capacity(**settings["capacity"])
    schedule = ("sampler", "sampler_settings", "num_chains", "num_sweeps", "num_warmup", "num_draws")

    def refit(topics: int) -> PhaseFit:
        return fit_phases(
            fit.data,
            fit.model.num_phases,
            **{name: settings[name] for name in schedule},
            model_settings={name: value for name, value in model_settings.items() if name != "num_phases"},
            start=replace(own, topics=topics),
            capacity=replace(capacity, topics=capacity.topics + max(0, topics - own.topics)),
            seed=fit.seed,
            checkpoint=None if checkpoint is None else Path(checkpoint) / str(topics),
            mesh=mesh,
            progress=progress,
        )

    rows = []
    for topics in sorted({own.topics, *starts}):
        other, score = fit if topics == own.topics else refit(topics), None
        if test is not None:
            score = other.log_likelihood(test).sum() / max(
                1, len(np.union1d(test.gaze_step, test.phrase_step))
            )
        agreement = adjusted_rand_score(fit._labeller.draw.labels.phase, other._labeller.draw.labels.phase)
        rows.append((topics, other.summary["n_topics"], agreement, score))
    schema = dict.fromkeys(("starting_topics", "n_topics"), pl.Int64) | dict.fromkeys(
        ("phase_agreement", "heldout_log_likelihood_per_step"), pl.Float64
    )
    return pl.DataFrame(rows, schema, orient="row")
