"""Studies simulated from the stored draws.

The model's own parts simulate them. Slots are put in order of weight first, so that no result depends on
how a draw numbers them. What lies beyond the arrays is left out.

Gaze and words are simulated given each draw's own phases, and the phases are simulated apart. A Markov
chain seldom gives real phases their lengths, and that one fault would otherwise show in every check.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo._fit.draws import whole
from gazezoo._fit.result import FitResult
from gazezoo.features._study import encode, tables_and_encoding, word_steps
from gazezoo.models import MarkovPhases, Parameters, SequenceModel, Sequences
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
    gaze_trial: Int[np.ndarray, " gaze"]
    word_trial: Int[np.ndarray, " words"]
    word_position: Float[np.ndarray, " words"]
    """From 0 at the start of the trial to 1 at its end."""
    num_trials: int
    step_trial: Int[np.ndarray, " steps"]
    step_position: Float[np.ndarray, " steps"]


def _heaviest_first(log_weights: Any) -> np.ndarray:
    """Return the order of the slots, with the rest still last."""
    return np.asarray(
        np.argsort(
            np.where(np.arange(log_weights.shape[-1]) + 1 < log_weights.shape[-1], -log_weights, np.inf),
            kind="stable",
        )
    )


def _in_order(model: SequenceModel, parameters: Parameters, phases: Int[np.ndarray, " phases"]) -> Parameters:
    """Return what a simulation reads, with the phases in this order and the other slots by weight."""
    parts = jax.device_get(parameters.parts)
    if isinstance(model.phases, MarkovPhases):
        parts["phases"] = {
            "log_transitions": parts["phases"]["log_transitions"][np.append(0, phases + 1)][:, phases]
        }
    if (own := parts.get("gaze")) is not None:
        order = _heaviest_first(own.shared.log_weights)
        state, within = order[:-1, None], _heaviest_first(own.log_component_weights)[order[:-1]]
        parts["gaze"] = replace(
            own,
            log_transitions=own.log_transitions[:, phases][:, :, np.append(0, order[:-1] + 1)][..., order],
            log_component_weights=own.log_component_weights[state, within],
            components=jax.tree.map(lambda x: x[state, within[:, :-1]], own.components),
        )
    if (own := parts.get("words")) is not None:
        order = _heaviest_first(own.shared.log_weights)
        table = own.log_topic_weights[:, phases][..., order]
        parts["words"] = replace(own, log_topic_weights=table, log_words=own.log_words[order[:-1]])
    return replace(parameters, parts=parts)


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
    every, reference = (
        [(k, at) for k in alignment.chains.used for at in range(len(draws[k]))],
        alignment.reference["phase"],
    )
    lengths, shuffled = np.asarray(data.lengths), rng.permutation(data.num_sequences)
    is_chosen = np.isin(
        np.arange(len(lengths)), shuffled[: np.searchsorted(lengths[shuffled].cumsum(), _MOST_STEPS) + 1]
    )
    kept = is_chosen[np.asarray(data.timeline.sequence)]
    trial, position = np.asarray(data.timeline.sequence)[kept], np.asarray(data.timeline.position)[kept]
    if not is_chosen.all():
        tables, encoding = tables_and_encoding(data)
        data = encode(tables.select(is_chosen), encoding)

    phases, values = [reference[kept] - 1], {name: [data.channel(name).values] for name in ("gaze", "words")}
    for at, seed in enumerate(rng.integers(2**32, size=NUM_REPLICATES, dtype=np.uint32)):
        chain, place = every[at * len(every) // NUM_REPLICATES]
        draw, (number, slot) = (
            whole(model, draws[chain][place], fit.data, rng),
            alignment.map_of("phase", chain, place),
        )
        phase = (number[draw.labels.phase[kept]] - 1).astype(np.int32)
        free, drawn = _simulate(seed, model, _in_order(model, draw.parameters, slot), phase, data)
        phases.append(free)
        for name, own in drawn.items():
            values[name].append(own)
    spoken, relative = word_steps(data.channel("words")), (position + 0.5) / lengths[trial]
    return Replicates(
        np.array(phases, int),
        np.array(values["gaze"], float),
        np.array(values["words"], int).reshape(len(values["words"]), len(spoken)),
        trial[np.asarray(data.channel("gaze").step)],
        trial[spoken],
        relative[spoken],
        int(is_chosen.sum()),
        trial,
        relative,
    )
