"""Every parameter of every draw, on its natural scale and under the numbers of the fit's tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.alignment import aligned_draws, phase_matcher, reference_labels, relabel
from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many
from gazezoo.features._study import encoding_of
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import (
    Autoregressive,
    Categorical,
    Family,
    MarkovPhases,
    NumPyroFamily,
    Observed,
    Product,
    Sequences,
)
from gazezoo.models._families.numpyro_family import _is_angle
from gazezoo.models._base.frames import Names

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

    def entry_names(self, axis: int) -> Names:
        """Those of one of the axes after the draws, if it runs over named features."""
        is_entry = axis >= len(self.axes) and self.values.shape[2 + axis] == len(self.features)
        is_input = self.name.endswith("coefficients") and axis > len(self.axes)
        return self.features if is_entry and not is_input else ()


class _Features(NamedTuple):
    """What the user calls a family's features, and what was subtracted from each."""

    names: Names
    origin: Float[np.ndarray, " features"]

    @classmethod
    def of(cls, data: Sequences, channel: str) -> "_Features":
        zeros = np.zeros((data.gaze if channel == "gaze" else data.columns[channel]).shape[1])
        origin = np.array(data.origin) if channel == "gaze" and data.origin else zeros
        return cls(data.feature_names.get(channel, ()), origin)

    def only(self, numbers: tuple[int, ...]) -> "_Features":
        return _Features(self.names and tuple(self.names[at] for at in numbers), self.origin[list(numbers)])


class _Matched(NamedTuple):
    draw: Draw
    phase: Slots
    state: Slots
    component: Slots
    topic: Slots


def _slots(numbers: np.ndarray, slots: np.ndarray, size: int) -> Slots:
    found = np.full(size + 1, -1)
    found[numbers] = slots
    return found[1:]


def _match(fit: FitResult) -> list[_Matched]:
    """Chain after chain. Components are matched within each state, on the points that it keeps."""
    reference, phase_numbers, labeller = reference_labels(fit), phase_matcher(fit), fit._labeller
    ours = np.asarray(labeller.reference.component)
    shape = how_many(fit, "state"), 1 if is_mixture(fit.model) else ours.max(initial=1)
    matched = []
    for draws, numbered in zip(jax.device_get(fit._draws), aligned_draws(fit), strict=True):
        for draw, aligned in zip(draws, numbered, strict=True):
            labels, component = draw.labels, np.zeros(shape, int)
            for row in range(shape[0]) if _has_mixtures(fit) else ():
                kept = (aligned.state == row + 1) & (reference.state == row + 1)
                own = labels.component[kept]
                component[row] = _slots(relabel(own, ours[kept]), own, shape[1])
            state = _slots(aligned.state, labels.state, shape[0])
            topic = _slots(aligned.topic, labels.topic, how_many(fit, "topic"))
            matched.append(_Matched(draw, np.argsort(phase_numbers(labels.phase)), state, component, topic))
    return matched


def _has_mixtures(fit: FitResult) -> bool:
    return fit.model.states.component_concentration is not None and not is_mixture(fit.model)


def _take(array: Any, *slots: Slots | None) -> np.ndarray:
    """Along each axis in turn, with NaN for a slot of -1."""
    array = np.asarray(array)
    for axis, chosen in enumerate(slots):
        if chosen is not None:
            array = np.take(array, chosen, axis).astype(float)
            array[(slice(None),) * axis + (chosen < 0,)] = np.nan
    return np.asarray(array)


def _rows(slots: Slots) -> Slots:
    """Of a matrix whose row 0 is the start."""
    return np.asarray(np.where(slots < 0, -1, slots + 1))


def _unwrapped(values: Float[np.ndarray, "draws ..."], prior: Any) -> Float[np.ndarray, "draws ..."]:
    """Angles go within half a turn of their circular mean, so that pi and -pi do not average to 0."""
    if prior is None or not _is_angle(prior):
        return values
    middle = np.angle(np.nansum(np.exp(1j * values), 0))
    return np.asarray(middle + np.angle(np.exp(1j * (values - middle))))


def _named_leaves(
    family: Family | None, component: Any, features: _Features, name: str = ""
) -> Iterator[Quantity]:
    """A component's parameters, each with the draws first and as yet no `axes`.

    A covariance stands for the root of its inverse, and probabilities for their logs.
    """
    if isinstance(family, Categorical):
        yield Quantity(f"{name}.probability".lstrip("."), (), np.exp(component))
        return
    children, structure = jax.tree.flatten_with_path(component, lambda node: node is not component)
    if jax.tree_util.treedef_is_leaf(structure) and children:
        yield Quantity(name or "component", (), component, features=features.names)
        return
    for path, child in children:
        key = jax.tree_util.keystr(path, simple=True)
        for spread in ("covariance", "variance"):
            if key == "precision_root" and hasattr(type(component), spread):
                key, child = spread, getattr(component, spread)
        if isinstance(family, NumPyroFamily):
            child = _unwrapped(child, family.priors().get(key))
        if features.origin.any() and key in ("mean", "loc", "intercept"):
            child = np.asarray(child) + features.origin
            if isinstance(family, Autoregressive):
                earlier = np.tile(features.origin, family.order)
                child -= component.coefficients[..., : len(earlier)] @ earlier
        own, its = None, features
        if isinstance(family, Product):
            own, its = family.parts[key], features.only(dict(family.features)[key])
        yield from _named_leaves(own, child, its, f"{name}.{key}".lstrip("."))


Found = Iterator[Quantity]
"""As yet their values have one axis for the draws of all chains."""


def _of_phases(fit: FitResult, matched: list[_Matched]) -> Found:
    if not isinstance(fit.model.phases, MarkovPhases):
        yield from _of_part(fit, "phases", matched)
    elif fit.model.num_phases > 1:
        pairs = [(np.exp(one.draw.parameters.parts["phases"]["log_transitions"]), one) for one in matched]
        yield Quantity("first_phase", ("phase",), [_take(table[0], m.phase) for table, m in pairs])
        yield Quantity(
            "phase_transition", ("phase", "to_phase"), [_take(t[1:], m.phase, m.phase) for t, m in pairs]
        )


def _of_part(fit: FitResult, name: str, matched: list[_Matched]) -> Found:
    part = fit.model._parts[name]
    by_phase, values, axes = part.phase_axes or {}, {}, {}
    for key, value in matched[0].draw.parameters.parts[name].items():
        own = dict(zip(by_phase.get(key, ()), ("phase", "to_phase", *[None] * np.ndim(value)), strict=False))
        axes[key] = tuple(own.get(axis) for axis in range(np.ndim(value)))
        values[key] = np.stack(
            [
                _take(
                    m.draw.parameters.parts[name][key],
                    *(m.phase if at in own else None for at in range(len(axes[key]))),
                )
                for m in matched
            ]
        )
    if isinstance(part, Observed):  # Its centres are left out, as the states' are.
        leaves = _named_leaves(part.family, part._components(values), _Features.of(fit.data, name), name)
        yield from (leaf._replace(axes=("phase",)) for leaf in leaves)
    else:
        for key, each in values.items():
            yield Quantity(f"{name}.{key}", axes[key], _unwrapped(each, part.priors().get(key)))


def _of_states(fit: FitResult, matched: list[_Matched]) -> Found:
    pairs: list[tuple[Any, _Matched]] = [(one.draw.parameters.gaze, one) for one in matched]
    features = _Features.of(fit.data, "gaze")

    def cells(array: np.ndarray, one: _Matched) -> np.ndarray:
        chosen = array[one.state[:, None], one.component].astype(float)
        chosen[(one.state[:, None] < 0) | (one.component < 0)] = np.nan
        return np.asarray(chosen)

    def state_mean(gaze: Any, one: _Matched) -> np.ndarray:
        """Of a mixture's occupied components, by their weights."""
        used = np.zeros(gaze.shared.grid, bool)
        used[one.draw.labels.state, one.draw.labels.component] = True
        weights = _take(np.where(used, np.exp(gaze.log_component_weights[:, :-1]), 0), one.state)
        means = _take(gaze.components.mean, one.state)
        shares = weights / weights.sum(1, keepdims=True)
        return np.asarray(np.einsum("sc,scf->sf", shares, means) + features.origin)

    each = [jax.tree.map(lambda x, one=one: cells(x, one), gaze.components) for gaze, one in pairs]
    leaves = list(_named_leaves(fit.model.emissions, jax.tree.map(lambda *x: np.stack(x), *each), features))
    if _has_mixtures(fit):
        if hasattr(each[0], "_fields") and any(x.name == "mean" and x.values.ndim == 4 for x in leaves):
            yield Quantity("mean", ("state",), [state_mean(*pair) for pair in pairs], features=features.names)
        weights = [np.exp(cells(gaze.log_component_weights, one)) for gaze, one in pairs]
        for leaf in (Quantity("weight", (), weights), *leaves):
            name = f"component.{leaf.name}".replace("component.component", "component")
            yield leaf._replace(name=name, axes=("state", "component"))
    else:
        yield from (leaf._replace(axes=("state",), values=leaf.values[:, :, 0]) for leaf in leaves)
    if is_mixture(fit.model):
        yield Quantity(
            "weight", ("state",), [np.exp(_take(gaze.shared.log_weights, m.state)) for gaze, m in pairs]
        )
        return
    starts = [np.exp(_take(gaze.log_transitions[:, :, 0], None, m.phase, m.state)) for gaze, m in pairs]
    moves = [np.exp(_take(gaze.log_transitions, None, m.phase, _rows(m.state), m.state)) for gaze, m in pairs]
    yield Quantity("first_state", ("group", "phase", "state"), starts)
    yield Quantity("transition", ("group", "phase", "state", "to_state"), moves)


def _of_topics(matched: list[_Matched], top: Int[np.ndarray, "topics ranks"]) -> Found:
    pairs: list[tuple[Any, _Matched]] = [(one.draw.parameters.words, one) for one in matched]
    weights = [np.exp(_take(words.shared.log_phase_weights, m.phase, m.topic)) for words, m in pairs]
    yield Quantity("topic_weight", ("phase", "topic"), weights)
    chances = [np.exp(np.take_along_axis(_take(words.log_words, m.topic), top, 1)) for words, m in pairs]
    yield Quantity("word_probability", ("topic",), np.where(top < 0, np.nan, chances))


def _top_words(fit: FitResult, vocabulary: tuple[str, ...]) -> Int[np.ndarray, "topics ranks"]:
    number = {word: index for index, word in enumerate(vocabulary)}
    top = np.full((how_many(fit, "topic"), _TOP_WORDS), -1)
    for topic, rank, word in fit.topics.select("topic", "rank", "word").iter_rows():
        if rank <= _TOP_WORDS:
            top[topic - 1, rank - 1] = number[word]
    return top


def quantities(fit: FitResult) -> list[Quantity]:
    """An axis of groups or phases is dropped where the model has only one."""
    matched, vocabulary = _match(fit), encoding_of(fit.data).vocabulary
    top, learned = _top_words(fit, vocabulary), [one.draw.parameters.concentrations for one in matched]
    found = [
        *(_of_states(fit, matched) if fit.model.num_features else ()),
        *(_of_topics(matched, top) if fit.model.has_words else ()),
        *_of_phases(fit, matched),
        *(one for name in sorted(fit.model.streams) for one in _of_part(fit, name, matched)),
        *(Quantity(name, (), [one[name] for one in learned]) for name in learned[0]),
    ]
    every = []
    for name, axes, each, _, features in found:
        values = np.asarray(each, float)
        lone = [at for at, axis in enumerate(axes, 1) if axis in ("group", "phase") and values.shape[at] == 1]
        values = values.squeeze(tuple(lone))
        every.append(
            Quantity(
                name,
                tuple(axis for at, axis in enumerate(axes, 1) if at not in lone),
                values.reshape(len(fit._draws), len(fit._draws[0]), *values.shape[1:]),
                np.array(vocabulary, object)[top] if name == "word_probability" else None,
                features,
            )
        )
    return every
