"""A fit's data and draws as plain nested values, and back.

The names written here are the stored format, and so are the fields of a study's `Tables` and `Encoding`.
Each part of a model names its own arrays, in `pack`.
"""

import hashlib
from typing import Any

import jax
import numpy as np

from gazezoo._fit.sampling import Run
from gazezoo.features._areas import Areas
from gazezoo.features._gaze import GazeScaler
from gazezoo.features._study import Encoding, topic_per, word_steps
from gazezoo.features._tables import Tables
from gazezoo.inference import Draw
from gazezoo.inference._drivers.chains import Progress
from gazezoo.models import Capacity, ChainState, Channel, Labels, Parameters, SequenceModel, Sequences

Plain = dict[str, Any]
_COUNTERS = "proposed", "accepted", "sweep", "held_sweeps", "lenient_sweeps", "period", "key_data"


def _named(source: object, names: tuple[str, ...]) -> Plain:
    return {name: getattr(source, name) for name in names}


def _tuples(plain: Plain) -> Plain:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in plain.items()}


def unpack_tables(plain: Plain) -> Tables:
    areas = Areas(**_tuples(plain["areas"])) if plain["areas"] else None
    return Tables(**_tuples(plain | {"areas": areas}))


def unpack_encoding(plain: Plain) -> Encoding:
    scaler = None if plain["scaler"] is None else GazeScaler(**_tuples(plain["scaler"]))
    return Encoding(**_tuples(plain | {"scaler": scaler, "contexts": list(map(tuple, plain["contexts"]))}))


def pack_channel(channel: Channel) -> Plain:
    if channel.phrase is None:
        return _named(channel, ("values", "step", "names", "categories", "origin"))
    context = None if channel.context is None else channel.context[channel.phrase]
    words = {"words": channel.values, "step": word_steps(channel), "topic_per": topic_per(channel)}
    return words | {"context": context} | _named(channel, ("vocabulary_size", "categories"))


def unpack_channel(plain: Plain, lengths: np.ndarray) -> Channel:
    return (Channel.of_words if "words" in plain else Channel.of)(lengths=lengths, **_tuples(plain))


def fingerprint(train: Sequences) -> str:
    """Return a digest of all that the chains see of the data. Stored runs fix its order."""
    gaze, words = train.channel("gaze"), train.channel("words")
    digest = hashlib.sha256(repr((words.categories, words.vocabulary_size, gaze.values.shape)).encode())
    arrays: list[Any] = [train.lengths, train.context, gaze.values, gaze.step, words.words, words.word_item]
    arrays += [words.step, train.group if train.num_groups > 1 else None, words.context]
    others = {name: one for name, one in sorted(train.channels.items()) if name not in ("gaze", "words")}
    for one in others.values():
        arrays += [] if one.phrase is None else [one.values, one.phrase, one.step]
    for array in (np.asarray(array) for array in arrays if array is not None):
        digest.update(array.astype("<f4" if array.dtype.kind == "f" else "<i4").tobytes() + b"|")
    for name in (name for name, one in others.items() if one.phrase is None):
        column = np.asarray(train.column(name), "<f4")
        digest.update(repr((name, column.shape)).encode() + column.tobytes())
    return digest.hexdigest()


def _pack_variables(model: SequenceModel, labels: Labels, own: ChainState | Parameters) -> Plain:
    parts = {name: model.parts[name].pack(values) for name, values in own.parts.items()}
    return {"labels": dict(labels), "parts": parts, "concentrations": own.concentrations}


def _unpack_variables(model: SequenceModel, plain: Plain) -> tuple[Labels, Plain, Plain]:
    parts = {name: model.parts[name].unpack(values) for name, values in plain["parts"].items()}
    return Labels(plain["labels"]), parts, plain["concentrations"]


def pack_state(model: SequenceModel, state: ChainState) -> Plain:
    return _pack_variables(model, state.labels, state) | {"finite": state.finite}


def pack_run(run: Run, model: SequenceModel) -> Plain:
    """Weights and probabilities are logs. A draw stands under the number of its sweep after warm-up."""
    return _named(run, ("num_warmup", "num_draws", "traces", "planned", "trouble")) | {
        "done": run.num_sweeps,
        "draws": {
            at - run.num_warmup: [_pack_variables(model, x.labels, x.parameters) for x in draws]
            for at, draws in run.kept.items()
        },
        "chains": [pack_state(model, state.chain) | _named(state, _COUNTERS) for state in run.states],
        "capacity": dict(run.capacity),
    }


def unpack_run(plain: Plain, model: SequenceModel) -> Run:
    def draw(own: Plain) -> Draw:
        labels, parts, concentrations = _unpack_variables(model, own)
        return Draw(Parameters(parts, concentrations), labels)

    def progress(own: Plain) -> Progress:
        chain = ChainState(*_unpack_variables(model, own), own["finite"])
        return Progress(chain, *(own[name] for name in _COUNTERS))

    kept = {plain["num_warmup"] + at: list(map(draw, draws)) for at, draws in sorted(plain["draws"].items())}
    states, capacity = jax.device_put(list(map(progress, plain["chains"]))), Capacity(**plain["capacity"])
    plan = {name: plain[name] for name in ("planned", "trouble") if name in plain}
    return Run(plain["num_warmup"], plain["num_draws"], kept, plain["traces"], states, capacity, **plan)
