"""A fit's data and draws as plain nested values, and back.

The names written here are the stored format. They stay, whatever becomes of the classes.
Format 2 added areas, groups, and the components of the diagonal and categorical families.
Any other family's components are stored as their leaves, which only the model can put together again.
"""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any

import jax
import numpy as np

from gazezoo._fit.sampling import Run
from gazezoo.features._areas import Areas
from gazezoo.features._gaze import GazeScaler
from gazezoo.features._study import Encoding
from gazezoo.features._tables import Tables
from gazezoo.inference import draw_parameters
from gazezoo.inference._drivers.chains import Progress
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import Capacity, ChainState, Parameters, SequenceModel, Sequences
from gazezoo.models import InputError
from gazezoo.models._families.diagonal import DiagonalComponent
from gazezoo.models._families.gaussian import Component
from gazezoo.models._variables import GazeParameters, Labels, SharedStates, SharedTopics, WordParameters

Plain = dict[str, Any]
_LABELS = "phase", "state", "component", "topic"
_TABLES = (
    "trials",
    "steps",
    "words",
    "gaze",
    "features",
    "is_saccade",
    "step",
    "topic_per",
    "duration_grid_ms",
    "group_by",
    "gaze_lead_ms",
)
_ARRAYS = "lengths", "gaze", "gaze_step", "words", "context", "group"
_SCALER = "names", "is_saccade", "amplitude", "mean", "scale"
_COUNTERS = "proposed", "accepted", "sweep", "held_sweeps", "lenient_sweeps", "key_data"


def _named(source: object, names: tuple[str, ...]) -> Plain:
    return {name: getattr(source, name) for name in names}


def _tuples(plain: Plain) -> Plain:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in plain.items()}


def pack_tables(tables: Tables) -> Plain:
    areas = None if tables.areas is None else _named(tables.areas, ("shapes", "names", "column"))
    return _named(tables, _TABLES) | {"areas": areas}


def unpack_tables(plain: Plain) -> Tables:
    areas = Areas(**_tuples(plain["areas"])) if plain.get("areas") else None
    return Tables(**_tuples(plain | {"areas": areas}))


def pack_encoding(encoding: Encoding) -> Plain:
    scaler = None if encoding.scaler is None else _named(encoding.scaler, _SCALER)
    return {"scaler": scaler, **_named(encoding, ("vocabulary", "contexts", "areas", "groups"))}


def unpack_encoding(plain: Plain) -> Encoding:
    scaler = None if plain["scaler"] is None else GazeScaler(**_tuples(plain["scaler"]))
    added = (tuple(plain.get(name, ())) for name in ("areas", "groups"))
    return Encoding(scaler, tuple(plain["vocabulary"]), tuple(map(tuple, plain["contexts"])), *added)


def pack_arrays(data: Sequences) -> Plain:
    """Data that came from no tables."""
    word_step = np.asarray(data.phrase_step)[np.asarray(data.word_phrase)]
    topic_per = "word" if len(data.phrase_step) == data.num_words else "step"
    arrays = {name: np.asarray(getattr(data, name)) for name in _ARRAYS}
    return (
        arrays
        | _named(data, ("vocabulary_size", "vocabulary", "categories"))
        | {"word_step": word_step, "topic_per": topic_per}
    )


def unpack_arrays(plain: Plain) -> Sequences:
    return Sequences._from_flat(**_tuples(plain), allow_missing=True)


def fingerprint(train: Sequences) -> str:
    """A digest of all that the chains see of the data."""
    digest = hashlib.sha256(repr((train.vocabulary, train.vocabulary_size, train.gaze.shape)).encode())
    names = ["lengths", "context", "gaze", "gaze_step", "words", "word_phrase", "phrase_step"]
    names += ["group"] * (train.num_groups > 1) + ["_phrase_context"] * (train._phrase_context is not None)
    for name in names:
        digest.update(np.asarray(getattr(train, name), "<f4" if name == "gaze" else "<i4").tobytes() + b"|")
    for name, column in sorted(train.columns.items()):
        digest.update(repr((name, column.shape)).encode() + np.asarray(column, "<f4").tobytes())
    return digest.hexdigest()


def _pack_shared(gaze: SharedStates | None, words: SharedTopics | None) -> Plain:
    plain: Plain = {}
    if gaze is not None:
        plain |= {"state_weights": gaze.log_weights, "centres": gaze.centres, "slots": gaze.max_components}
    if words is not None:
        plain |= {"topic_weights": words.log_weights, "phase_topic_weights": words.log_phase_weights}
    return plain


def _unpack_shared(plain: Plain) -> tuple[SharedStates | None, SharedTopics | None]:
    gaze = words = None
    if "state_weights" in plain:
        gaze = SharedStates(plain["state_weights"], plain["centres"], plain["slots"])
    if "topic_weights" in plain:
        words = SharedTopics(plain["topic_weights"], plain["phase_topic_weights"])
    return gaze, words


def _pack_components(components: Any) -> Plain:
    if isinstance(components, Component):
        return {"means": components.mean, "precision_roots": components.precision_root}
    if isinstance(components, DiagonalComponent):
        return {"means": components.mean, "diagonal_precision_roots": components.precision_root}
    if isinstance(components, jax.Array | np.ndarray):
        return {"categories": components}
    return {"component_leaves": jax.tree.leaves(components)}


def _unpack_components(plain: Plain, structure: Callable[[], Any]) -> Any:
    if "component_leaves" in plain:
        if structure().num_leaves != len(plain["component_leaves"]):
            raise InputError("The family's components are not those of the stored run. Restore its code.")
        return jax.tree.unflatten(structure(), plain["component_leaves"])
    if "categories" in plain:
        return plain["categories"]
    if "diagonal_precision_roots" in plain:
        return DiagonalComponent(plain["means"], plain["diagonal_precision_roots"])
    return Component(plain["means"], plain["precision_roots"])


def _pack_draw(draw: Draw) -> Plain:
    gaze, words = draw.parameters.gaze, draw.parameters.words
    plain = _pack_shared(None if gaze is None else gaze.shared, None if words is None else words.shared)
    if gaze is not None:
        plain |= {"transitions": gaze.log_transitions, "component_weights": gaze.log_component_weights}
        plain |= _pack_components(gaze.components)
    if words is not None:
        plain |= {"context_topic_weights": words.log_topic_weights, "words": words.log_words}
    return plain | {
        "labels": _named(draw.labels, _LABELS),
        "concentrations": draw.parameters.concentrations,
        "parts": draw.parameters.parts,
    }


def _unpack_draw(plain: Plain, structure: Callable[[], Any]) -> Draw:
    (states, topics), gaze, words = _unpack_shared(plain), None, None
    if states is not None:
        components = _unpack_components(plain, structure)
        gaze = GazeParameters(states, plain["transitions"], plain["component_weights"], components)
    if topics is not None:
        words = WordParameters(topics, plain["context_topic_weights"], plain["words"])
    return Draw(Parameters(gaze, words, plain["concentrations"], plain["parts"]), Labels(**plain["labels"]))


def _pack_state(state: Progress) -> Plain:
    own = {
        "labels": _named(state.chain.labels, _LABELS),
        **_named(state.chain, ("concentrations", "finite", "parts")),
    }
    return _pack_shared(state.chain.gaze, state.chain.words) | own | _named(state, _COUNTERS)


def _unpack_state(plain: Plain) -> Progress:
    chain = ChainState(
        Labels(**plain["labels"]),
        *_unpack_shared(plain),
        plain["concentrations"],
        plain["finite"],
        plain["parts"],
    )
    return Progress(chain, **{name: plain[name] for name in _COUNTERS})


def pack_run(run: Run) -> Plain:
    """Weights and probabilities are logs."""
    return _named(run, ("num_warmup", "num_draws", "traces")) | {
        "done": run.num_sweeps,
        "draws": {sweep: [_pack_draw(draw) for draw in draws] for sweep, draws in run.kept.items()},
        "chains": [_pack_state(state) for state in run.states],
        "capacity": asdict(run.capacity),
    }


def unpack_run(plain: Plain, model: SequenceModel, data: Sequences) -> Run:
    states = [_unpack_state(state) for state in plain["chains"]]

    @cache
    def structure() -> Any:
        drawn = jax.eval_shape(draw_parameters, jax.random.key(0), model, states[0].chain, data)
        return jax.tree.structure(drawn.gaze.components)

    kept = {at: [_unpack_draw(draw, structure) for draw in draws] for at, draws in plain["draws"].items()}
    kept, states = jax.device_put((kept, states))
    return Run(
        plain["num_warmup"], plain["num_draws"], kept, plain["traces"], states, Capacity(**plain["capacity"])
    )
