"""Named hyperparameters, their presets, and the blocks that they make."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo.models._checks import as_numbers, require_choice, require_count, require_positive
from gazezoo.models._errors import InputError
from gazezoo.models._phase.gaussian import Gaussian
from gazezoo.models._phase.phases import Phases
from gazezoo.models._phase.states import States
from gazezoo.models._phase.topics import Topics
from gazezoo.models._sequences import Sequences

GAZE_CONCENTRATIONS = "state_concentration", "transition_concentration", "component_concentration"
WORD_CONCENTRATIONS = (
    "topic_concentration",
    "phase_topic_concentration",
    "context_topic_concentration",
    "word_concentration",
)

# None stands for a value that follows the data, or for a level of the model that is absent.
_PUBLISHED: dict[str, Any] = {
    "phase_concentration": 1.0,
    "phase_stickiness": 0.0,
    "anchor_ends": False,
    "keywords": {},
    "keyword_strength": math.inf,
    "state_concentration": 1 / 20,
    "transition_concentration": 1 / 16,
    "component_concentration": 1 / 100,
    "state_stickiness": 0.0,
    "centre_mean": 0.0,
    "centre_covariance": 100.0,
    "component_scale": 0.5,
    "degrees_of_freedom": None,
    "mean_precision": 0.8,
    "topic_concentration": 1 / 8,
    "phase_topic_concentration": 1 / 16,
    "context_topic_concentration": None,
    "word_concentration": 1 / 40,
    "learn": (),
}
PRESETS = {
    "default": _PUBLISHED
    | dict.fromkeys(("anchor_ends", "centre_mean", "centre_covariance", "component_scale"))
    | {
        "phase_topic_concentration": 3.0,
        "context_topic_concentration": 5.0,
        "learn": WORD_CONCENTRATIONS[1:],
    },
    "published": _PUBLISHED,
}
Hyperpriors = dict[str, tuple[float, float]]


def build_blocks(
    data: Sequences, num_phases: int, preset: str, overrides: Mapping[str, Any]
) -> tuple[Phases, States, Gaussian, Topics, Hyperpriors]:
    require_count("num_phases", num_phases)
    require_choice("preset", preset, PRESETS)
    for name in overrides:
        require_choice("model setting", name, _PUBLISHED)
    settings = {**PRESETS[preset], **overrides}

    def number(name: str, or_zero: bool = False) -> Any:
        require_positive(name, settings[name], or_zero)
        if np.ndim(settings[name]):
            raise InputError(f"{name} must be a single number.")
        return settings[name] * 1.0

    anchor_ends, strength = settings["anchor_ends"], settings["keyword_strength"]
    if anchor_ends not in (None, True, False):
        raise InputError(f"anchor_ends must be true or false, not {anchor_ends!r}.")
    if not isinstance(strength, int | float) or not strength >= 1:
        raise InputError(f"keyword_strength must be at least 1 (inf makes it a rule), not {strength!r}.")
    phases = Phases(
        num_phases=int(num_phases),
        anchor_ends=data.num_words > 0 if anchor_ends is None else bool(anchor_ends),
        phase_concentration=number("phase_concentration"),
        phase_stickiness=number("phase_stickiness", or_zero=True),
        keyword_phase=_keyword_phase(settings["keywords"], data, num_phases),
        keyword_strength=float(strength),
    )
    states = States(
        **{name: number(name) for name in GAZE_CONCENTRATIONS},
        stickiness=jnp.full(1, number("state_stickiness", or_zero=True), float),
    )
    absent = [name for name in ["context_topic_concentration"] if settings[name] is None]
    topics = Topics(
        data.vocabulary_size,
        data.num_contexts,
        *(None if name in absent else number(name) for name in WORD_CONCENTRATIONS),  # type: ignore[arg-type]
    )
    if settings["degrees_of_freedom"] is None:
        settings["degrees_of_freedom"] = data.num_features + 2
    emissions = _gaussian(data, settings, number("degrees_of_freedom"), number("mean_precision"))

    absent += [] if data._gaze_timeline.size else GAZE_CONCENTRATIONS
    absent += [] if data.num_words else WORD_CONCENTRATIONS
    hyperpriors = _hyperpriors(settings["learn"])
    if "learn" in overrides and (missing := [name for name in hyperpriors if name in absent]):
        raise InputError(f"Cannot learn {missing[0]}: the model for these data does not have it.")
    return phases, states, emissions, topics, {k: v for k, v in hyperpriors.items() if k not in absent}


def _hyperpriors(learn: Any) -> Hyperpriors:
    if isinstance(learn, str) or not isinstance(learn, Iterable):
        raise InputError("learn must list concentrations, or map each to its Gamma prior's (shape, rate).")
    priors = dict(learn) if isinstance(learn, Mapping) else dict.fromkeys(map(str, learn), (1.0, 1.0))
    for name, prior in priors.items():
        require_choice("concentration to learn", name, GAZE_CONCENTRATIONS + WORD_CONCENTRATIONS)
        require_positive(f"The prior of {name}", prior)
        if np.shape(prior) != (2,):
            raise InputError(f"The prior of {name} must be a Gamma distribution's (shape, rate).")
    return {name: (float(shape), float(rate)) for name, (shape, rate) in priors.items()}


def _keyword_phase(keywords: Any, data: Sequences, num_phases: int) -> Int[Array, " vocabulary"] | None:
    if not isinstance(keywords, Mapping):
        raise InputError("keywords must map each word to a phase, numbered from 1.")
    if not keywords:
        return None
    table = np.full(data.vocabulary_size, -1, np.int32)
    for word, phase in keywords.items():
        index = data.vocabulary.index(word) if word in data.vocabulary else word
        if not isinstance(index, int | np.integer) or not 0 <= index < len(table):
            raise InputError(f"The keyword {word!r} is not in the vocabulary.")
        if phase not in range(1, num_phases + 1):
            raise InputError(
                f"The keyword {word!r} names phase {phase!r}; phases run from 1 to {num_phases}."
            )
        table[index] = int(phase) - 1
    return jnp.asarray(table)


def _gaussian(
    data: Sequences, settings: Mapping[str, Any], freedom: float, mean_precision: float
) -> Gaussian:
    size = data.num_features
    if freedom <= size - 1:
        raise InputError(f"degrees_of_freedom must be above {size - 1} for {size} features, not {freedom}.")

    def from_data() -> tuple[np.ndarray, np.ndarray]:
        points = np.asarray(data.gaze, float) if data._gaze_timeline.size else np.zeros((1, size))
        mean, variance = points.mean(0), points.var(0)
        return mean, np.where(variance > 1e-12 * mean**2, variance, 1)

    def given(name: str, *shapes: tuple[int, ...]) -> np.ndarray:
        value = as_numbers(settings[name])
        if value.shape not in shapes or not np.isfinite(value).all():
            raise InputError(
                f"{name} must be a finite number or fit {size} features, not {settings[name]!r}."
            )
        return value

    def matrix(name: str, share_of_variance: float) -> Float[Array, "features features"]:
        if settings[name] is None:
            value = share_of_variance * from_data()[1]
        else:
            value = given(name, (), (size,), (size, size))
        value = value if value.ndim == 2 else np.eye(size) * value
        if not np.allclose(value, value.T) or (np.linalg.eigvalsh(value) <= 0).any():
            raise InputError(f"{name} must be positive, or a symmetric positive-definite matrix.")
        return jnp.asarray(value, float)

    mean = from_data()[0] if settings["centre_mean"] is None else given("centre_mean", (), (size,))
    covariances = matrix("centre_covariance", 1), matrix("component_scale", 0.1)
    return Gaussian(jnp.full(size, mean, float), *covariances, freedom, mean_precision)
