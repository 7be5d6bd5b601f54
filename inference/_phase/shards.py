"""Dividing a data set, and its labels, into runs of whole sequences that all have one shape."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, Shaped

from gazezoo.models import Sequences
from gazezoo.models._phase.variables import Labels
from gazezoo.models._sequences import Shard
from gazezoo.models._timeline import Timeline

AXIS = "sequences"


def _even_cuts(lengths: Int[np.ndarray, " sequences"], parts: int) -> Int[np.ndarray, " parts+1"]:
    """The first sequence of each part, such that they have about as many steps and none is empty."""
    before, cuts = np.append([0], np.cumsum(lengths)), [0]
    for left in range(parts, 0, -1):
        target = before[cuts[-1]] + (before[-1] - before[cuts[-1]]) / left
        cuts.append(int(np.clip(np.abs(before - target).argmin(), cuts[-1] + 1, len(lengths) - left + 1)))
    return np.array(cuts)


def round_up(size: int) -> int:
    """To one of 1, 2, 3, 4, 6, 8, 12 and so on, and from 4,096 to a multiple of 2,048."""
    step = min(2048, 1 << max(0, size.bit_length() - 2))
    return -(-size // step) * step


class _Items:
    """Where the steps, gaze vectors, phrases or words go. Each part ends with at least one of padding."""

    def __init__(self, cuts: Int[np.ndarray, " parts+1"], rounded: bool, least: int = 0) -> None:
        self.cuts, self.total, self._rounded = cuts, int(cuts[-1]), rounded
        needed = int(np.diff(cuts).max()) + 1
        self.room = max(least, round_up(needed) if rounded else needed) if self.total else 0
        self.real = np.arange(self.room) < np.diff(cuts)[:, None]

    def spread(
        self, values: Shaped[np.ndarray, "n ..."], padding: Any = 0
    ) -> Shaped[np.ndarray, "parts ..."]:
        parts = np.full((*self.real.shape, *values.shape[1:]), padding, values.dtype)
        parts[self.real] = values
        return parts

    def within(self, owner: Int[np.ndarray, " n"], owners: "_Items") -> Int[np.ndarray, "parts room"]:
        """Each item's owner, counted within its part. Padding belongs to padding."""
        first = np.repeat(owners.cuts[:-1], np.diff(self.cuts))
        return self.spread((owner - first).astype(owner.dtype), owners.room - 1)

    def timelines(self, whole: Timeline, sequence_cuts: Int[np.ndarray, " parts+1"]) -> Timeline:
        """Sequences keep their numbers, by which their random numbers are keyed."""
        sequence, position = np.asarray(whole.sequence), np.asarray(whole.position)
        lengths = np.bincount(sequence, minlength=sequence_cuts[-1])
        time = round_up(int(lengths.max())) if self._rounded else int(lengths.max())
        width = max(1, self.room // max(1, time))
        # Rounded lanes keep their length, and become more until the sequences fit.
        while self._rounded and len(Timeline.of(lengths, width).lanes) > time:
            width += 1 + width // 8
        plans = jax.device_get([Timeline.of(lengths[a:b], width) for a, b in pairwise(sequence_cuts)])
        time = max(time, *(len(plan.lanes) for plan in plans))
        lanes = np.stack([np.pad(plan.lanes, [(0, time - len(plan.lanes)), (0, 0)]) for plan in plans])
        cell = self.spread(np.concatenate([plan.cell for plan in plans]))
        arrays: list[Any] = [self.spread(sequence), self.spread(position), lanes, cell]
        return Timeline(*arrays)


class Shards:
    """A data set in parts, on the host.

    Attributes:
        data: Its arrays have the parts as their first axis. A single part is padded only to be `rounded`.
    """

    def __init__(self, data: Sequences, parts: int, rounded: bool = False) -> None:
        host: Any = jax.device_get(data)
        self._kinds: tuple[_Items, ...] = ()
        if parts == 1 and not rounded:
            self.data: Sequences = jax.tree.map(lambda x: x[None], host)
            return
        cuts = _even_cuts(host.lengths, parts)
        steps = _Items(np.append([0], np.cumsum(host.lengths))[cuts], rounded)
        points = _Items(np.searchsorted(host.gaze_step, steps.cuts), rounded)
        phrases = _Items(np.searchsorted(host.phrase_step, steps.cuts), rounded)
        # Equal numbers of words and phrases are read as one word a phrase, so they must stay unequal.
        least = phrases.room + (data.num_words > phrases.total)
        words = _Items(np.searchsorted(host.word_phrase, phrases.cuts), rounded, least)
        self._kinds = steps, points, points, phrases
        real: Any = steps.real
        first_point: Any = points.cuts[:-1].astype(np.int32)
        sizes: Any = tuple(kind.room if rounded else kind.total for kind in (steps, points, phrases, words))
        arrays: dict[str, Any] = {
            **{name: np.tile(getattr(host, name), (parts, 1)) for name in ("lengths", "context", "group")},
            "_timeline": steps.timelines(host._timeline, cuts),
            # A real vector is valid in every emission family, as zeros may not be.
            "gaze": points.spread(host.gaze, host.gaze[0] if points.total else 0),
            "gaze_step": points.within(host.gaze_step, steps),
            "_gaze_timeline": points.timelines(host._gaze_timeline, cuts),
            "words": words.spread(host.words),
            "word_phrase": words.within(host.word_phrase, phrases),
            "phrase_step": phrases.within(host.phrase_step, steps),
            "_phrase_position": phrases.spread(host._phrase_position),
            "_phrase_context": jax.tree.map(phrases.spread, host._phrase_context),
            "columns": {name: steps.spread(column, column[0]) for name, column in host.columns.items()},
            "_shard": Shard(real, first_point, AXIS if parts > 1 else None, sizes),
        }
        self.data = replace(host, **arrays)

    def split(self, labels: Labels) -> Labels:
        """One chain's labels with padding, part after part."""
        if not self._kinds:
            return labels
        padded: list[Any] = [
            kind.spread(np.asarray(own)).ravel() for kind, own in zip(self._kinds, labels, strict=True)
        ]
        return Labels(*padded)

    def join(self, labels: Labels) -> Labels:
        """The reverse of `split`."""
        if not self._kinds:
            return labels
        return Labels(*(own[kind.real.ravel()] for kind, own in zip(self._kinds, labels, strict=True)))
