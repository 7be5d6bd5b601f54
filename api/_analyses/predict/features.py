"""What a classifier is told about each trial: its expected shares under a fit, or its word counts."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import polars as pl
from jaxtyping import Bool, Float
from scipy import sparse

from gazezoo._fit.labelling import label_new
from gazezoo._fit.result import FitResult
from gazezoo.features._study import encode, encoding_of, with_new_contexts, word_steps
from gazezoo.features._tables import Tables

Shares = dict[str, Float[np.ndarray, "trials _labels"]]
"""By kind: "phase", "state" or "topic". Column i is the label that the fit numbers i + 1."""

KINDS = {"words": ("phase", "topic"), "gaze": ("phase", "state"), "both": ("phase", "state", "topic")}


def modalities(tables: Tables) -> list[str]:
    """What these trials can be described by. The last is the fullest."""
    found = [name for name, has in (("words", len(tables.words)), ("gaze", tables.has_gaze.any())) if has]
    return [*found, "both"] if len(found) == 2 else found


def expected_shares(fit: FitResult, tables: Tables, modality: str, use_stimulus: bool) -> Shares:
    """Each trial's posterior mean shares of the fit's labels. A kind that it lacks is all 0.

    Every trial is decoded alike, whether the fit saw it or not, and apart from the others. Without
    `use_stimulus` its stimulus counts as new: a stimulus's own topic weights write its identity into
    the shares. For the same reason its group counts as unknown.
    """
    alignment = fit._alignment
    shares = {kind: np.zeros((len(tables.trials), alignment.sizes[kind])) for kind in KINDS[modality]}
    if modality != "both":
        tables = _words_alone(tables) if modality == "words" else _gaze_alone(tables)
    present: Bool[np.ndarray, " trials"] = np.isin(np.arange(len(tables.trials)), tables.steps["sequence"])
    if not present.any():
        return shares
    data = with_new_contexts(encode(tables.select(present).ungrouped(), encoding_of(fit.data)), fit.data)
    # A trial without a stimulus is its own context, which only the fit's training trials would have.
    known = tables.trials["stimulus"].is_not_null().to_numpy()[present] & use_stimulus
    data = replace(data, context=jnp.where(known, data.context, -1), num_contexts=fit.data.num_contexts)
    beliefs = label_new(alignment, data).chances
    trial = np.flatnonzero(present)[np.asarray(data.timeline.sequence)]
    looked, spoken = data.channel("gaze"), data.channel("words")
    owners = {"phase": trial, "state": trial[np.asarray(looked.step)], "topic": trial[word_steps(spoken)]}
    for kind, totals in shares.items():
        if len(owners[kind]):
            probabilities = beliefs[kind]
            if kind == "topic":
                probabilities = probabilities[np.asarray(spoken.word_item)]
            np.add.at(totals, owners[kind], probabilities)
            totals /= totals.sum(1, keepdims=True).clip(min=1e-30)
    return shares


def word_counts(tables: Tables) -> sparse.csr_matrix:
    """Trials by words."""
    vocabulary, word = np.unique(tables.words["word"].to_numpy(), return_inverse=True)
    trial = tables.steps["sequence"].to_numpy()[tables.words["at"].to_numpy()]
    return sparse.csr_matrix((np.ones(len(word)), (trial, word)), (len(tables.trials), len(vocabulary)))


def _words_alone(tables: Tables) -> Tables:
    """A step for each word. Were fixations the steps, their number and timing would shape the phases."""
    return replace(
        tables,
        steps=tables.steps[tables.words["at"]],
        words=tables.words.with_columns(at=pl.int_range(pl.len())),
        gaze=np.zeros((len(tables.words), 0)),
        features=(),
        is_saccade=(),
    )


def _gaze_alone(tables: Tables) -> Tables:
    """A step for each fixation, and none for a word."""
    looked = tables.has_gaze | tables.steps["fixation_row"].is_not_null().to_numpy()
    return replace(
        tables, steps=tables.steps.filter(looked), words=tables.words.clear(), gaze=tables.gaze[looked]
    )
