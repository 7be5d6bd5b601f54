"""Every parameter of every draw, as its part reports it, under the numbers of the fit's tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.alignment import aligned_draws, phase_matcher, reference_labels, relabel
from gazezoo._fit.kinds import main_levels, nested_levels
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many
from gazezoo._fit.tables import rows_of, vocabulary_of
from gazezoo.inference import Draw
from gazezoo.models import Estimate
from gazezoo.models._base.frames import Names
from gazezoo.models._families.numpyro_family import is_angle
from gazezoo.models._part import Part

_TOP_WORDS = 10
Slots = Int[np.ndarray, "..."]
"""For each number of the tables, a draw's slot, or -1 where the draw has no counterpart."""


class Quantity(NamedTuple):
    name: str
    axes: tuple[str | None, ...]
    """What the first axes after the draws run over: "state", "to_state", "phase" and so on, or None."""
    values: Any
    """Of (chains, draws, ...), with NaN where a draw has no counterpart."""
    words: np.ndarray | None = None
    """The word of each entry."""
    features: Names = ()
    """The names of its family's features, if the data had any."""
    part: Part | None = None
    """Whose levels its axes are."""

    def entry_names(self, axis: int) -> Names:
        """Return those of one of the axes after the draws, if it runs over named features."""
        is_entry = axis >= len(self.axes) and self.values.shape[2 + axis] == len(self.features)
        is_input = self.name.endswith("coefficients") and axis > len(self.axes)
        return self.features if is_entry and not is_input else ()


def _slots(numbers: np.ndarray, slots: np.ndarray, size: int) -> Slots:
    found = np.full(size + 1, -1)
    found[numbers] = slots
    return found[1:]


def _match(fit: FitResult) -> Iterator[tuple[Draw, dict[str, Slots]]]:
    """Yield each draw with its slots by level. Components are matched within their state."""
    reference, phase_numbers = reference_labels(fit), phase_matcher(fit)
    for draws, numbered in zip(jax.device_get(fit._draws), aligned_draws(fit), strict=True):
        for draw, aligned in zip(draws, numbered, strict=True):
            found = {k: _slots(aligned[k], draw.labels[k], how_many(fit, k)) for k in main_levels(fit.model)}
            for kind, outer in nested_levels(fit.model).items():
                found[kind] = np.zeros((len(found[outer]), reference[kind].max()), int)
                for row in (
                    range(len(found[outer])) if draw.labels[kind].any() or reference[kind].max() > 1 else ()
                ):
                    kept = (aligned[outer] == row + 1) & (reference[outer] == row + 1)
                    own = draw.labels[kind][kept]
                    found[kind][row] = _slots(relabel(own, reference[kind][kept]), own, found[kind].shape[1])
            yield draw, found | {"phase": np.argsort(phase_numbers(draw.labels.phase))}


def _aligned(estimate: Estimate, slots: dict[str, Slots]) -> np.ndarray:
    """Return its values along each axis in turn, with NaN for a slot of -1.

    Slots with two axes are chosen within each row of the axis before.
    """
    array = np.asarray(estimate.values)
    for axis, name in enumerate(estimate.axes):
        if (chosen := slots.get((name or "").removeprefix("to_"))) is not None:
            chosen = chosen.reshape(
                *[1] * (axis + 1 - chosen.ndim), *chosen.shape, *[1] * (array.ndim - axis - 1)
            )
            array = np.where(chosen < 0, np.nan, np.take_along_axis(array, chosen, axis))
    return array


def _unwrapped(values: Float[np.ndarray, "draws ..."], prior: Any) -> Float[np.ndarray, "draws ..."]:
    """Angles go within half a turn of their circular mean, so that pi and -pi do not average to 0."""
    if prior is None or not is_angle(prior):
        return values
    middle = np.angle(np.nansum(np.exp(1j * values), 0))
    return np.asarray(middle + np.angle(np.exp(1j * (values - middle))))


def _top_words(fit: FitResult, stream: Any) -> tuple[Int[np.ndarray, "topics ranks"], np.ndarray]:
    """Return the numbers of each topic's likeliest words, with -1 for none, and their text."""
    table, channel = rows_of(fit.topics, stream.name), fit.data.channels[stream.name]
    vocabulary = vocabulary_of(channel, int(np.max(channel.words)) + 1)
    number = {word: at for at, word in enumerate(vocabulary)}
    top = np.full((table["topic"].n_unique(), _TOP_WORDS), -1)
    for topic, rank, word in (
        table.filter(table["rank"] <= _TOP_WORDS).select("topic", "rank", "word").iter_rows()
    ):
        top[topic - 1, rank - 1] = number[word]
    return top, np.array(vocabulary, object)[top]


def _of_part(fit: FitResult, part: Part, matched: list[tuple[Draw, dict[str, Slots]]]) -> Iterator[Quantity]:
    """An axis of groups or phases is dropped where the model has only one."""
    top, words = _top_words(fit, part) if getattr(part, "observes_words", False) else (None, None)
    each = []
    for draw, found in matched:
        slots: dict[str, Any] = {level.noun: found[level.name] for level in part.levels()}
        slots |= {"phase": found["phase"], "word": top}
        with np.errstate(all="ignore"):  # Free slots may hold anything.
            own = list(
                part.estimates(draw.parameters.parts[part.name], part.own_labels(draw.labels), fit.data)
            )
        each.append([_aligned(estimate, slots) for estimate in own])
    for (name, axes, _, features, prior), draws in zip(own, zip(*each, strict=True), strict=True):
        values = _unwrapped(np.asarray(draws, float), prior)
        lone = [at for at, axis in enumerate(axes, 1) if axis in ("group", "phase") and values.shape[at] == 1]
        kept = tuple(axis for at, axis in enumerate(axes, 1) if at not in lone and axis != "word")
        yield Quantity(
            part.qualify(name),
            kept,
            values.squeeze(tuple(lone)),
            words if "word" in axes else None,
            features,
            part,
        )


def quantities(fit: FitResult) -> list[Quantity]:
    """Return those of the streams with labels, of the other parts, and then the learned concentrations."""
    matched, parts = list(_match(fit)), sorted(fit.model.parts.values(), key=lambda part: not part.levels())
    learned = [draw.parameters.concentrations for draw, _ in matched]
    found = [one for part in parts for one in _of_part(fit, part, matched)]
    found += [Quantity(name, (), np.array([one[name] for one in learned], float)) for name in learned[0]]
    shape = len(chains := aligned_draws(fit)), len(chains[0])
    return [x._replace(values=x.values.reshape(*shape, *x.values.shape[1:])) for x in found]
