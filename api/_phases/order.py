"""What the order of the steps adds: held-out trials against shuffles of themselves.

A shuffled trial keeps its stimulus, its words and its fixations, so nothing else can show in the gain.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from gazezoo._fit.scores import mean_and_interval, of_draws, pool
from gazezoo.inference import Draw
from gazezoo.models import SequenceModel, Sequences

SHUFFLES = 5


def steps_with_data(data: Sequences) -> Int[np.ndarray, " sequences"]:
    steps = np.unique(np.concatenate([one.step for one in data.channels.values()]))
    return np.bincount(np.asarray(data.timeline.sequence)[steps], minlength=data.num_sequences)


def shuffled(data: Sequences, rng: np.random.Generator) -> Sequences:
    """Each sequence's steps in a random order. A step keeps its gaze and its words."""
    place = np.lexsort((rng.random(data.num_steps), np.asarray(data.timeline.sequence))).argsort()
    channels = {}
    for name, old in data.channels.items():
        order = place[np.asarray(old.step)].argsort(kind="stable")
        item = order.argsort()[np.asarray(old.word_item)]
        channels[name] = replace(
            old,
            values=old.values[item.argsort(kind="stable")],
            step=jnp.asarray(np.sort(place[np.asarray(old.step)]), jnp.int32),
            phrase=None if old.phrase is None else jnp.asarray(np.sort(item), jnp.int32),
            context=None if old.context is None else old.context[order],
        )
    return replace(data, channels=channels)


def gain_from_order(
    model: SequenceModel, draws: list[Draw], test: Sequences, seed: int
) -> dict[str, float | None]:
    """For a step, with the ends of a 95% interval across the trials."""
    rng = np.random.default_rng(seed)
    real, *others = (
        pool(of_draws(model, draws, data)) for data in (test, *(shuffled(test, rng) for _ in range(SHUFFLES)))
    )
    # A model that ignores order scores every shuffle alike, but for rounding.
    gains = np.where(np.isclose(real, np.mean(others, 0), rtol=1e-5), 0, real - np.mean(others, 0))
    values = dict(zip(("", "_low", "_high"), mean_and_interval(gains, steps_with_data(test)), strict=True))
    return {f"heldout_gain_from_order{end}": None if np.isnan(x) else float(x) for end, x in values.items()}
