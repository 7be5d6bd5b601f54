"""Studies simulated from the stored draws.

The model's own parts simulate them. What lies beyond the arrays is left out.

Gaze and words are simulated given each draw's own phases, and the phases are simulated apart. A Markov
chain seldom gives real phases their lengths, and that one fault would otherwise show in every check.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo._fit.draws import whole
from gazezoo._fit.result import FitResult
from gazezoo.features._study import encode, tables_and_encoding, word_steps
from gazezoo.models import Parameters, SequenceModel, Sequences
from gazezoo.models._base.compile import compiled
from gazezoo.models._model.simulation import simulate_streams

NUM_REPLICATES = 39
"""Under the model, the data lie outside the range of this many once in 20 times."""
_MOST_STEPS = 50_000


class Replicates(NamedTuple):
    """Training trials on the model's scale. The first of each stack is what was observed."""

    phase: Int[np.ndarray, "1+replicates steps"]
    """From 0. The first row is that of the tables."""
    gaze: Float[np.ndarray, "1+replicates gaze features"]
    words: Int[np.ndarray, "1+replicates words"]
    gaze_step: Int[np.ndarray, " gaze"]
    word_step: Int[np.ndarray, " words"]
    step_trial: Int[np.ndarray, " steps"]
    position: Float[np.ndarray, " steps"]
    """From 0 at the start of the trial to 1 at its end."""
    num_trials: int


@compiled()
def _simulate(
    seed: np.uint32,
    model: SequenceModel,
    parameters: Parameters,
    phase: Int[Array, " steps"],
    data: Sequences,
) -> tuple[Int[Array, " steps"], dict[str, Array]]:
    """Return new phases, and apart from those each stream's values under the given ones."""
    of_phases, of_streams = jax.random.split(jax.random.key(seed, impl="threefry2x32"))
    within = {name: stream.restricted(parameters.parts[name], {}) for name, stream in model.streams.items()}
    channels = simulate_streams(of_streams, model, replace(parameters, parts=within), phase, data)[1]
    free = model.phases.simulate_phases(of_phases, parameters.parts["phases"], data)
    return free, {name: channel.values for name, channel in channels.items()}


def replicate(fit: FitResult) -> Replicates:
    """Simulate the training trials anew from draws of all chains. A large study gives a sample of trials."""
    model, data, rng = fit.model, fit.data, np.random.default_rng(fit.seed)
    alignment, draws = fit._alignment, fit._run.draws
    every = [(chain, at) for chain in alignment.chains.used for at in range(len(draws[chain]))]
    lengths, shuffled = np.asarray(data.lengths), rng.permutation(data.num_sequences)
    chosen = shuffled[: np.searchsorted(lengths[shuffled].cumsum(), _MOST_STEPS) + 1]
    is_chosen = np.isin(np.arange(len(lengths)), chosen)
    kept = is_chosen[np.asarray(data.timeline.sequence)]
    trial, position = np.asarray(data.timeline.sequence)[kept], np.asarray(data.timeline.position)[kept]
    if not is_chosen.all():
        tables, encoding = tables_and_encoding(data)
        data = encode(tables.select(is_chosen), encoding)

    phases = [alignment.reference["phase"][kept] - 1]
    values = {name: [data.channel(name).values] for name in ("gaze", "words")}
    for at, seed in enumerate(rng.integers(2**32, size=NUM_REPLICATES, dtype=np.uint32)):
        chain, place = every[at * len(every) // NUM_REPLICATES]
        draw = whole(model, draws[chain][place], fit.data, rng)
        free, drawn = _simulate(seed, model, draw.parameters, draw.labels.phase[kept], data)
        phases.append(alignment.map_of("phase", chain, place).number[np.asarray(free)] - 1)
        for name, own in drawn.items():
            values[name].append(own)
    return Replicates(
        np.array(phases, int),
        np.array(values["gaze"], float),
        np.array(values["words"], int).reshape(len(phases), data.num_words),
        np.asarray(data.channel("gaze").step),
        word_steps(data.channel("words")),
        trial,
        (position + 0.5) / lengths[trial],
        len(chosen),
    )
