"""Hypothesis strategies for ragged data, models and states. They need `pip install hypothesis`.

JAX compiles afresh for every shape. Give such tests `deadline=None`, and for many examples of a
jitted function, fix the data and draw only models and states.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gazezoo import models as zoo
from gazezoo.models import Capacity, ChainState, InputError, Labels, SequenceModel, Sequences

__all__ = ["models", "ragged_data", "states"]

_POSITIVE = st.sampled_from([1.0, 0.3, 3.0, 0.01, 20.0])


def _whole(shape: int | tuple[int, ...], below: int, least: int = 0) -> st.SearchStrategy[np.ndarray]:
    return arrays(np.int32, shape, elements=st.integers(least, below - 1))


@st.composite
def ragged_data(
    draw: st.DrawFn,
    *,
    num_features: int = 2,
    vocabulary_size: int = 0,
    max_sequences: int = 4,
    max_steps: int = 6,
    max_groups: int = 1,
) -> Sequences:
    """Sequences of unequal lengths, whose steps have gaze, words, both or neither. Points often repeat."""
    if not num_features and not vocabulary_size:
        raise InputError("Give num_features, vocabulary_size or both above 0.")
    lengths = draw(st.lists(st.integers(1, max_steps), min_size=1, max_size=max_sequences))
    shape, parts = (len(lengths), max(lengths)), {}
    if num_features:
        parts["gaze"] = draw(_whole((*shape, num_features), 41, -40)) / 4
        parts["has_gaze"] = draw(_whole(shape, 4)) < 3
        parts["has_gaze"][0, 0] = True
    if vocabulary_size:
        parts["words"] = draw(_whole((*shape, 2), vocabulary_size, -1)).copy()
        parts["words"][0, 0, 0] = max(parts["words"][0, 0, 0], 0)
    return Sequences.from_arrays(
        **parts,
        lengths=lengths,
        context=draw(_whole(len(lengths), 2)),
        group=draw(_whole(len(lengths), max_groups)),
        vocabulary_size=vocabulary_size or None,
        topic_per=draw(st.sampled_from(["word", "step"])),
    )


@st.composite
def models(draw: st.DrawFn, data: Sequences, *, kinds: Sequence[Any] | None = None) -> SequenceModel:
    """A model of the zoo that suits these data, or one of these `kinds`, with mild and extreme settings."""
    of_gaze, of_words = [zoo.DPMixture, zoo.InfiniteHMM, zoo.StickyHMM, zoo.NestedHMM], [zoo.HDPTopics]
    suitable = [*([] if data.num_words else of_gaze), *([] if len(data.gaze) else of_words), zoo.PhaseHMM]
    kind: Any = draw(st.sampled_from(kinds or suitable))
    settings: dict[str, Any] = {}
    if kind is zoo.PhaseHMM:
        settings |= {"num_phases": draw(st.integers(1, 3)), "anchor_ends": False}
    if len(data.gaze):
        settings |= {"emissions": draw(st.sampled_from(["gaussian", "diagonal"]))}
    if kind is zoo.DPMixture or not len(data.gaze):  # Groups play no part in these, which would warn.
        data = replace(data, num_groups=1)
    model = kind.for_data(data, **settings)
    names = [
        name for x in model.streams.values() for name in x.concentrations() if name.endswith("concentration")
    ]
    settings |= {name: draw(_POSITIVE) for name in names}
    if "state_concentration" in names:
        settings["state_stickiness"] = draw(st.just(0.0) | _POSITIVE)
    drawn: SequenceModel = kind.for_data(data, **settings, learn=[n for n in names if draw(st.booleans())])
    return drawn


@st.composite
def states(
    draw: st.DrawFn, model: SequenceModel, data: Sequences, *, capacity: Capacity | None = None
) -> ChainState:
    """Any valid state of an unanchored model, however unlikely. The default arrays are small."""
    room, parts = model.capacity(capacity or Capacity(states=4, components=4, topics=4)), {}

    def any_weights(name: str, values: Any) -> Any:
        is_free = name.endswith("_weights") and jnp.isfinite(values[..., -1]).all()
        return (
            jax.nn.log_softmax(jnp.asarray(draw(_whole(values.shape, 1, -8)), float)) if is_free else values
        )

    for name, part in model.parts.items():
        if kept := part.draw_kept(jax.random.key(draw(st.integers(0, 999))), part.own_sizes(room), False, {}):
            parts[name] = part.unpack({key: any_weights(key, x) for key, x in part.pack(kept).items()})
    limits = {name: (data.channels[x.stream].size, room[x.axis]) for name, x in model.levels().items()}
    limits["phase"] = data.num_steps, model.num_phases
    labels = Labels({name: jnp.asarray(draw(_whole(*pair))) for name, pair in limits.items()})
    learned = {name: jnp.asarray(draw(_POSITIVE), float) for name in model.hyperpriors}
    return model.forget_empty_slots(ChainState(labels, parts, learned), data)
