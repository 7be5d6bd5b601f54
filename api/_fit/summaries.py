"""Counts and shares, as expectations over the aligned draws. Every table, figure and sentence reads these."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.alignment import frequencies
from gazezoo._fit.draws import tally
from gazezoo._fit.kinds import main_levels
from gazezoo._fit.result import FitResult
from gazezoo._fit.tables import row_shares
from gazezoo.models import InputError

Chains = Sequence[int] | None
"""Numbered from 1. None is those that the tables come from."""


def how_many(fit: FitResult, kind: str) -> int:
    return int(fit.summary[f"n_{kind}s"])


def label_kinds(fit: FitResult) -> list[str]:
    """Return the kinds of label on which two draws can differ."""
    return [kind for kind in ("phase", *main_levels(fit.model)) if how_many(fit, kind) > (kind == "phase")]


def every_chain(fit: FitResult) -> list[int]:
    return list(range(1, fit.settings["num_chains"] + 1))


def trial_of_steps(fit: FitResult) -> Int[np.ndarray, " steps"]:
    return np.asarray(fit._tables.steps["sequence"].to_numpy(), int)


def drawn(fit: FitResult, kind: str, chains: Chains = None) -> list[Int[np.ndarray, " rows"]]:
    """Return each draw's label at each row of `steps`, or at each word of a stream. 0 stands for none."""
    every = fit._aligned[kind]
    wanted = [n + 1 for n in fit._alignment.chains.used] if chains is None else np.ravel(chains).tolist()
    if not wanted or any(type(n) is not int or not 1 <= n <= len(every) for n in wanted):
        raise InputError(f"chains must list numbers from 1 to {len(every)}, such as [1], not {chains!r}.")
    return [labels for number in wanted for labels in every[number - 1]]


def chances(fit: FitResult, kind: str) -> Float[np.ndarray, "rows labels"]:
    """Return each row's probability of each label."""
    return frequencies(np.array(drawn(fit, kind)), how_many(fit, kind))


def shares_by_draw(fit: FitResult, kind: str, chains: Chains = None) -> Float[np.ndarray, "draws labels"]:
    return row_shares(np.array([tally((how_many(fit, kind) + 1,), x)[1:] for x in drawn(fit, kind, chains)]))


def shares(fit: FitResult, kind: str) -> Float[np.ndarray, " labels"]:
    """Return each label's share of the steps, or a topic's of the words."""
    return np.asarray(shares_by_draw(fit, kind).mean(0))


def together(fit: FitResult, first: str, second: str, chains: Chains = None) -> Float[np.ndarray, "a b"]:
    """Return the counts of each pair of labels. Only the `second` may be one of words."""
    shape, at = (how_many(fit, first) + 1, how_many(fit, second) + 1), fit._column(second)[1]
    pairs = zip(drawn(fit, first, chains), drawn(fit, second, chains), strict=True)
    return np.asarray(np.mean([tally(shape, a[at], b) for a, b in pairs], 0)[1:, 1:])


def transitions_by_draw(
    fit: FitResult, kind: str, unit: Int[np.ndarray, " trials"] | None = None, chains: Chains = None
) -> Iterator[Int[np.ndarray, "units phases labels+1 labels"]]:
    """Yield each draw's counts of transitions, by each trial's `unit`, of which -1 counts for none.

    Row 0 is the start of a trial. A transition belongs to the phase of the step that it leads to.
    """
    rows = np.flatnonzero(fit._aligned[kind][0, 0])
    trial, size = trial_of_steps(fit)[rows], how_many(fit, kind)
    owner = np.ones_like(trial) if unit is None else unit[trial] + 1
    shape = 2 if unit is None else int(unit.max()) + 2, how_many(fit, "phase"), size + 1, size
    is_first = np.diff(trial, prepend=-1) > 0
    for phase, own in zip(drawn(fit, "phase", chains), drawn(fit, kind, chains), strict=True):
        source = np.where(is_first, 0, np.roll(own[rows], 1))
        yield tally(shape, owner, phase[rows] - 1, source, own[rows] - 1)[1:]


def transitions(
    fit: FitResult, kind: str, chains: Chains = None
) -> Float[np.ndarray, "phases labels+1 labels"]:
    """Return the counts of everybody's transitions."""
    counts: Any = list(transitions_by_draw(fit, kind, chains=chains))
    return np.asarray(np.mean(counts, 0)[0])


def recurrence(fit: FitResult, kind: str) -> Float[np.ndarray, " labels"]:
    """Return the mean Jaccard index between each label's rows in the tables and those in a draw."""
    ours, size = fit._column(kind)[0].fill_null(0).to_numpy(), how_many(fit, kind) + 1
    tables: Any = np.array([tally((size, size), ours, own) for own in drawn(fit, kind, every_chain(fit))])
    common = np.diagonal(tables, axis1=1, axis2=2)
    return np.asarray((common / np.maximum(tables.sum(1) + tables.sum(2) - common, 1)).mean(0)[1:])
