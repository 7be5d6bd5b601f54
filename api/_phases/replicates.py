"""Studies simulated from the stored draws.

The labels of `PhaseHMM.simulate` are drawn here in NumPy, because compiling it takes longer than a whole
report. The points come from the emission family. Slots are put in order of weight first, so that no result
depends on how a draw numbers them. What lies beyond the arrays is left out.

Gaze and words are simulated given each draw's own phases, and the phases are simulated apart. A Markov
chain seldom gives real phases their lengths, and that one fault would otherwise show in every check.
"""

from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp, softmax

from gazezoo._fit.alignment import phase_numbers, reference_labels
from gazezoo._fit.result import FitResult
from gazezoo.models import Family, MarkovPhases, Parameters, SequenceModel, Sequences
from gazezoo.models._base.compile import compiled
from gazezoo.models._phase import emissions
from gazezoo.models._model.simulation import draw_phases
from gazezoo.models._chains.timeline import Timeline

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


def _choose(rng: np.random.Generator, log_weights: Float[np.ndarray, "*batch options"]) -> np.ndarray:
    running = np.exp(log_weights - log_weights.max(-1, keepdims=True)).cumsum(-1)
    return np.asarray((running < rng.random((*running.shape[:-1], 1)) * running[..., -1:]).sum(-1))


def _choose_in_rows(
    rng: np.random.Generator, log_weights: Float[np.ndarray, "rows options"], row: Int[np.ndarray, " n"]
) -> Int[np.ndarray, " n"]:
    """One search serves all rows, once each row's running sum is lifted by its number."""
    rows, options = log_weights.shape
    running = softmax(log_weights, axis=-1).cumsum(-1).clip(max=1) + np.arange(rows)[:, None]
    found = np.searchsorted(running.ravel(), row + rng.random(len(row)), side="right") - row * options
    return np.asarray(found.clip(max=options - 1))


def _logs(log_weights: jax.Array) -> np.ndarray:
    """Finite, so that a row with all its weight beyond the arrays can still be drawn from."""
    return np.asarray(log_weights, float).clip(min=-1e9)


def _heaviest_first(log_weights: jax.Array) -> np.ndarray:
    return np.argsort(-np.asarray(log_weights)[..., :-1], kind="stable")


def _by_position(position: Int[np.ndarray, " n"]) -> list[Int[np.ndarray, " trials"]]:
    return np.split(np.argsort(position, kind="stable"), np.bincount(position).cumsum()[:-1])


def _phases(
    rng: np.random.Generator,
    tables: Float[np.ndarray, "replicates phases+1 phases"],
    position: Int[np.ndarray, " steps"],
    length: Int[np.ndarray, " steps"],
    anchor_ends: bool,
) -> Int[np.ndarray, "replicates steps"]:
    count, size = len(tables), tables.shape[-1]
    phase = np.zeros((count, len(position)), int)
    if size == 1:
        return phase
    anchored = (length >= size) & anchor_ends
    # The log probability, from each phase, of being in the last one so many steps later.
    ahead = np.zeros((count, length.max(), size))
    if anchor_ends:
        ahead[:, 0, :-1] = -np.inf
        for left in range(1, length.max()):
            ahead[:, left] = logsumexp(tables[:, 1:] + ahead[:, left - 1, None], axis=-1)
    for place, at in enumerate(_by_position(position)):
        source: np.ndarray = phase[:, at - 1] + 1 if place else phase[:, at]
        steps_left: np.ndarray = length[at] - 1 - place
        to_the_end: np.ndarray = np.where(anchored[at, None], ahead.take(steps_left, 1), 0)
        rows = np.take_along_axis(tables, source[..., None], 1) + to_the_end
        chosen = _choose(rng, rows)
        phase[:, at] = chosen if place else np.where(anchored[at], 0, chosen)
    return phase


@compiled()
def _phases_of(
    model: SequenceModel, seed: np.uint32, values: Any, data: Sequences
) -> Int[jax.Array, " steps"]:
    return draw_phases(jax.random.key(seed, impl="threefry2x32"), model, values, data)


@compiled()
def _emit(
    family: Family, seed: np.uint32, components: Any, timeline: Timeline, observed: Float[np.ndarray, "n row"]
) -> Float[jax.Array, "n features"]:
    keys = jax.random.split(jax.random.key(seed, impl="threefry2x32"), len(observed))
    return emissions.simulate_points(keys, family, components, timeline, jnp.asarray(observed))


def _gaze(
    rng: np.random.Generator,
    family: Family,
    draws: list[tuple[Parameters, np.ndarray]],
    phase: Int[np.ndarray, "replicates gaze"],
    group: Int[np.ndarray, " gaze"],
    position: Int[np.ndarray, " gaze"],
    observed: Float[np.ndarray, "gaze row"],
) -> list[Float[np.ndarray, "gaze features"]]:
    blocks = [(one.gaze, phases) for one, phases in draws if one.gaze is not None]
    orders = [_heaviest_first(gaze.shared.log_weights) for gaze, _ in blocks]
    size = max(map(len, orders))  # The arrays may have grown between two draws.
    tables = np.full((len(blocks), *blocks[0][0].log_transitions.shape[:2], size + 1, size), -np.inf)
    for table, (gaze, phases), order in zip(tables, blocks, orders, strict=True):
        ordered = _logs(gaze.log_transitions)[:, phases][:, :, np.append([0], order + 1)][..., order]
        table[..., : len(order) + 1, : len(order)] = ordered
    state, each = np.zeros_like(phase), np.arange(len(blocks))[:, None]
    for place, at in enumerate(_by_position(position)):
        source = state[:, at - 1] + 1 if place else 0
        state[:, at] = _choose(rng, tables[each, group[at], phase[:, at], source])

    simulated = []
    timeline = Timeline.of(np.diff(np.flatnonzero(position == 0), append=len(position)))
    for (gaze, _), order, ranks in zip(blocks, orders, state, strict=True):
        within = _heaviest_first(gaze.log_component_weights)[order]
        weights = _logs(gaze.log_component_weights)[order[:, None], within]
        slot = order[ranks], within[ranks, _choose_in_rows(rng, weights, ranks)]
        components = jax.tree.map(itemgetter(slot), jax.device_get(gaze.components))
        seed = np.uint32(rng.integers(2**32))
        simulated.append(np.asarray(_emit(family, seed, components, timeline, observed), float))
    return simulated


def _words(
    rng: np.random.Generator,
    draw: tuple[Parameters, np.ndarray],
    phase: Int[np.ndarray, " phrases"],
    context: Int[np.ndarray, " phrases"],
    word_phrase: Int[np.ndarray, " words"],
) -> Int[np.ndarray, " words"]:
    words, phases = draw[0].words, draw[1]
    assert words is not None
    order = _heaviest_first(words.shared.log_weights)
    weights = _logs(words.log_topic_weights)[:, phases][..., order]
    topic = _choose_in_rows(rng, weights.reshape(-1, len(order)), context * len(phases) + phase)
    return _choose_in_rows(rng, _logs(words.log_words)[order], topic[word_phrase])


def replicate(fit: FitResult) -> Replicates:
    """Simulate the training trials anew from draws of all chains. A large study gives a sample of trials."""
    data, size, rng = fit.data, fit.model.num_phases, np.random.default_rng(fit.seed)
    every, reference = [draw for chain in fit._draws for draw in chain], reference_labels(fit).phase
    every = [every[at] for at in np.arange(NUM_REPLICATES) * len(every) // NUM_REPLICATES]
    slots = [np.asarray(draw.labels.phase) for draw in every]
    numbers = [phase_numbers(own, reference, size) for own in slots]
    draws = [(draw.parameters, np.argsort(own)) for draw, own in zip(every, numbers, strict=True)]

    lengths, trial = np.asarray(data.lengths), np.asarray(data.timeline.sequence)
    shuffled = rng.permutation(len(lengths))
    chosen = shuffled[: np.searchsorted(lengths[shuffled].cumsum(), _MOST_STEPS) + 1]
    kept = np.isin(trial, chosen)
    gaze_step, phrase_step, word_phrase = map(
        np.asarray, (data.gaze_step, data.phrase_step, data.word_phrase)
    )
    has_gaze, has_phrase = kept[gaze_step], kept[phrase_step]
    has_word, renumbered = has_phrase[word_phrase], kept.cumsum() - 1
    gaze_step, phrase_step = renumbered[gaze_step[has_gaze]], renumbered[phrase_step[has_phrase]]
    word_phrase = (has_phrase.cumsum() - 1)[word_phrase[has_word]]
    trial, position = trial[kept], np.asarray(data.timeline.position)[kept]

    if isinstance(fit.model.phases, MarkovPhases):
        matrices = ((_logs(one.parts["phases"]["log_transitions"]), p) for one, p in draws)
        tables = np.array([matrix[np.append([0], p + 1)][:, p] for matrix, p in matrices])
        free = _phases(rng, tables, position, lengths[trial], bool(fit.model.phases.anchor_ends))
    else:
        seeds = rng.integers(2**32, size=len(draws), dtype=np.uint32)
        each = (
            _phases_of(fit.model, seed, one.parts["phases"], data)
            for seed, (one, _) in zip(seeds, draws, strict=True)
        )
        free = np.array(list(each))[:, kept]
    numbered = [number.take(own[kept]) for number, own in zip(numbers, slots, strict=True)]
    phase: np.ndarray = np.array(numbered) - 1
    gaze, words = [np.asarray(data.gaze, float)[has_gaze]], [np.asarray(data.words)[has_word]]
    if len(gaze_step):
        group, order = np.asarray(data.group)[trial[gaze_step]], np.asarray(data._gaze_timeline.position)
        observed = np.asarray(emissions.rows(fit.model.emissions, data))[has_gaze]
        gaze += _gaze(rng, fit.model.emissions, draws, phase[:, gaze_step], group, order[has_gaze], observed)
    if len(phrase_step):
        context = np.asarray(fit.model.topics.phrase_context(data))[has_phrase]
        for draw, phases in zip(draws, phase[:, phrase_step], strict=True):
            words.append(_words(rng, draw, phases, context, word_phrase))
    word_step = phrase_step[word_phrase]
    relative = (position + 0.5) / lengths[trial]
    return Replicates(
        np.vstack([reference[kept] - 1, free]),
        np.array(gaze),
        np.array(words),
        trial[gaze_step],
        trial[word_step],
        relative[word_step],
        len(chosen),
        trial,
        relative,
    )
