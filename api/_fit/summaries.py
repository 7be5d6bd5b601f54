"""Counts and shares averaged over aligned draws.

Along an axis of states or topics, place 0 holds those with no counterpart in the fit's tables.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int, Real

from gazezoo._fit.alignment import aligned_draws, reference_labels
from gazezoo._fit.kinds import ByKind, main_levels
from gazezoo._fit.result import FitResult
from gazezoo.features._study import word_steps
from gazezoo.models import InputError

Chains = Sequence[int] | None
"""Numbered from 1. None is the chain that the tables come from."""


def how_many(fit: FitResult, kind: str) -> int:
    return int(fit.summary[f"n_{kind}s"])


def label_kinds(fit: FitResult) -> list[str]:
    """The kinds of label on which two draws can differ."""
    return [kind for kind in ("phase", *main_levels(fit.model)) if how_many(fit, kind) > (kind == "phase")]


def tally(shape: tuple[int, ...], *labels: Int[np.ndarray, " n"]) -> Int[np.ndarray, "..."]:
    return np.bincount(np.ravel_multi_index(labels, shape), minlength=int(np.prod(shape))).reshape(shape)


def row_shares(counts: Real[np.ndarray, "*rows columns"]) -> Float[np.ndarray, "*rows columns"]:
    """NaN for a row without counts."""
    totals = counts.sum(-1, keepdims=True)
    divisor: np.ndarray = np.where(totals > 0, totals, np.nan)
    shares: np.ndarray = counts / divisor
    return shares


def _average(fit: FitResult, chains: Chains, count: Callable[[ByKind], np.ndarray]) -> np.ndarray:
    every = aligned_draws(fit)
    wanted = [fit.summary["best_chain"]] if chains is None else np.ravel(chains).tolist()
    if not wanted or any(type(n) is not int or not 1 <= n <= len(every) for n in wanted):
        raise InputError(f"chains must list numbers from 1 to {len(every)}, such as [1], not {chains!r}.")
    return np.asarray(np.mean([count(draw) for number in wanted for draw in every[number - 1]], axis=0))


def phase_transitions(fit: FitResult, chains: Chains = None) -> Float[np.ndarray, "phases+1 phases"]:
    """From the start of a trial (row 0) or a phase, the share of steps that go to each phase."""
    size, is_first = how_many(fit, "phase"), np.asarray(fit.data.timeline.position) == 0

    def count(draw: ByKind) -> np.ndarray:
        return tally((size + 1, size), np.where(is_first, 0, np.roll(draw["phase"], 1)), draw["phase"] - 1)

    return row_shares(_average(fit, chains, count))


def state_transitions(
    fit: FitResult, chains: Chains = None, kind: str = "state"
) -> Float[np.ndarray, "phases states+1 states+1"]:
    """Counts of transitions. The phase at a step governs the transition into it."""
    channel = fit.data.channels[fit.model.levels()[kind].stream]
    size = how_many(fit, kind) + 1
    step = np.asarray(channel.step)
    later = np.flatnonzero(channel.timeline.position)
    shape = how_many(fit, "phase"), size, size
    return _average(
        fit, chains, lambda d: tally(shape, d["phase"][step[later]] - 1, d[kind][later - 1], d[kind][later])
    )


def _word_places(fit: FitResult) -> tuple[Int[np.ndarray, " words"], Int[np.ndarray, " words"]]:
    spoken = fit.data.channel("words")
    return np.asarray(spoken.word_item), word_steps(spoken)


def phase_topics(fit: FitResult, chains: Chains = None) -> Float[np.ndarray, "phases topics+1"]:
    """Counts of words."""
    (phrase, step), shape = _word_places(fit), (how_many(fit, "phase"), how_many(fit, "topic") + 1)
    return _average(fit, chains, lambda draw: tally(shape, draw["phase"][step] - 1, draw["topic"][phrase]))


def state_topics(fit: FitResult, chains: Chains = None) -> Float[np.ndarray, "states+1 topics+1"]:
    """Counts of the words that share a step with gaze."""
    (phrase, step), gaze_step = _word_places(fit), np.asarray(fit.data.channel("gaze").step)
    both = np.isin(step, gaze_step)
    gaze, phrase = np.searchsorted(gaze_step, step[both]), phrase[both]
    shape = how_many(fit, "state") + 1, how_many(fit, "topic") + 1
    return _average(fit, chains, lambda draw: tally(shape, draw["state"][gaze], draw["topic"][phrase]))


def label_shares(fit: FitResult, kind: str) -> Float[np.ndarray, "chains draws labels+1"]:
    size = how_many(fit, kind) + 1
    counts = [[tally((size,), draw[kind]) for draw in chain] for chain in aligned_draws(fit)]
    return row_shares(np.array(counts))


def recurrence(fit: FitResult, kind: str) -> Float[np.ndarray, " labels"] | None:
    """How well the other chains find each label: the mean Jaccard index of its steps and its match's."""
    chains, best = aligned_draws(fit), fit.summary["best_chain"] - 1
    others = [draw[kind] for chain in chains[:best] + chains[best + 1 :] for draw in chain]
    if not others:
        return None
    ours, size = reference_labels(fit)[kind], how_many(fit, kind) + 1
    tables = np.array([tally((size, size), ours, theirs) for theirs in others])
    common = np.diagonal(tables, axis1=1, axis2=2)
    return np.asarray((common / np.maximum(tables.sum(1) + tables.sum(2) - common, 1)).mean(0)[1:])
