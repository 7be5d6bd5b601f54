"""What the order of the steps adds: held-out trials against shuffles of themselves.

A shuffled trial keeps its stimulus, its words and its fixations, so nothing else can show in the gain.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.stats import t

from gazezoo._fit.scores import of_parameters, pool
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import SequenceModel, Sequences

SHUFFLES = 5


def steps_with_data(data: Sequences) -> Int[np.ndarray, " sequences"]:
    owner = np.asarray(data.timeline.sequence)[np.union1d(data.gaze_step, data.phrase_step)]
    return np.bincount(owner, minlength=data.num_sequences)


def mean_and_error(
    totals: Float[np.ndarray, " trials"], steps: Int[np.ndarray, " trials"]
) -> tuple[float, float]:
    """The mean for a step, and its standard error across the trials, which is NaN for one trial."""
    mean, number = totals.sum() / max(steps.sum(), 1), np.count_nonzero(steps)
    variance = ((totals - mean * steps) ** 2).sum() * number / (number - 1) if number > 1 else np.nan
    return float(mean), float(np.sqrt(variance) / max(steps.sum(), 1))


def shuffled(data: Sequences, rng: np.random.Generator) -> Sequences:
    """Each sequence's steps in a random order. A step keeps its gaze and its words."""
    place = np.lexsort((rng.random(data.num_steps), np.asarray(data.timeline.sequence))).argsort()
    gaze_step, phrase_step = place[np.asarray(data.gaze_step)], place[np.asarray(data.phrase_step)]
    word_phrase = phrase_step.argsort(kind="stable").argsort()[np.asarray(data.word_phrase)]
    words = np.asarray(data.words)[word_phrase.argsort(kind="stable")]
    ordered = {"gaze_step": gaze_step, "phrase_step": phrase_step, "word_phrase": word_phrase}
    arrays: dict[str, Any] = {name: jnp.asarray(np.sort(x), jnp.int32) for name, x in ordered.items()}
    if data._phrase_context is not None:
        arrays["_phrase_context"] = data._phrase_context[phrase_step.argsort(kind="stable")]
    return replace(data, gaze=data.gaze[gaze_step.argsort()], words=jnp.asarray(words), **arrays)


def gain_from_order(
    model: SequenceModel, draws: list[Draw], test: Sequences, seed: int
) -> dict[str, float | None]:
    """For a step, with the ends of a 95% interval across the trials."""
    rng, parameters, steps = (
        np.random.default_rng(seed),
        [draw.parameters for draw in draws],
        steps_with_data(test),
    )
    real, *others = (
        pool(of_parameters(model, parameters, data))
        for data in (test, *(shuffled(test, rng) for _ in range(SHUFFLES)))
    )
    # A model that ignores order scores every shuffle alike, but for rounding.
    gains = np.where(np.isclose(real, np.mean(others, 0), rtol=1e-5), 0, real - np.mean(others, 0))
    gain, error = mean_and_error(gains, steps)
    margin = error * t.ppf(0.975, max(np.count_nonzero(steps) - 1, 1))
    values = {"": gain, "_low": gain - margin, "_high": gain + margin}
    return {f"heldout_gain_from_order{end}": None if np.isnan(x) else float(x) for end, x in values.items()}
