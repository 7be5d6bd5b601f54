"""Named hyperparameters, their presets, and the blocks that they make."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo.models._checks import require_choice, require_count, require_number, require_positive
from gazezoo.models._errors import InputError
from gazezoo.models._families.categorical import Categorical
from gazezoo.models._families.diagonal import DiagonalGaussian
from gazezoo.models._families.family import Family
from gazezoo.models._families.gaussian import Gaussian
from gazezoo.models._parts.process import PhaseProcess
from gazezoo.models._phase.assembly import GAZE_CONCENTRATIONS, Assembly, Hyperpriors
from gazezoo.models._phase.family_settings import _MOST_CATEGORIES, build_family, describe_family
from gazezoo.models._phase.ordered import OrderedPhases
from gazezoo.models._phase.phases import MarkovPhases
from gazezoo.models._phase.states import FIXED_COMPONENTS, StatePrior
from gazezoo.models._phase.topics import TopicPrior
from gazezoo.models._sequences import Sequences

_Model = TypeVar("_Model", bound=Assembly)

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
    "ordered": False,
    "length_shape": 7,
    "num_states": None,
    "state_concentration": 1 / 20,
    "transition_concentration": 1 / 16,
    "component_concentration": 1 / 100,
    "state_stickiness": 0.0,
    "emissions": "gaussian",
    "centre_mean": 0.0,
    "centre_covariance": 100.0,
    "component_scale": 0.5,
    "degrees_of_freedom": None,
    "mean_precision": 0.8,
    "num_categories": None,
    "category_concentration": 0.3,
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
        "learn": (*WORD_CONCENTRATIONS[1:], "mean_precision"),
    },
    "published": _PUBLISHED,
}
# Gamma priors, by shape and rate, for what Gamma(1, 1) does not suit.
_OWN_PRIORS = {"mean_precision": (0.5, 1.0), "state_stickiness": (1.0, 0.02)}
# A rule could contradict the order, and leave a trial no phases at all.
_ORDERED_KEYWORD_STRENGTH = 1e4
_MOST_STATES = 100
_OPTIONAL = "component_concentration", "context_topic_concentration"


def suited_family(data: Sequences, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with categorical emissions for data that are categories."""
    settings, size = dict(given), len(data.categories)
    kind = settings.setdefault("emissions", "categorical") if size else settings.get("emissions")
    name = describe_family(kind).get("emissions", "gaussian") if isinstance(kind, Family) else kind
    if size and isinstance(name, str) and name != "categorical":
        raise InputError(f"Areas of interest need categorical emissions, not {name}.")
    if isinstance(kind, str) and kind == "categorical":
        if size and settings.get("num_categories", size) != size:
            raise InputError(f"With outside there are {size} areas, so leave out num_categories.")
        # Counted here, because a category may occur in held-out trials alone.
        size = size or int(np.nanmax(np.asarray(data.gaze), initial=0)) + 1
        settings.setdefault("num_categories", size if size <= _MOST_CATEGORIES else None)
    return settings


def suited_to(data: Sequences, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the phase model, with the defaults that depend on the data."""
    settings = suited_family(data, given)
    if preset != "default" or settings.get("num_states") is not None:
        return settings
    is_categorical = settings.get("emissions") == "categorical" or isinstance(
        settings.get("emissions"), Categorical
    )
    if is_categorical and settings.get("component_concentration", 1) is None:
        # A bias to stay keeps a state from splitting by area.
        settings = {"transition_concentration": 1.0, "state_stickiness": 10.0} | settings
    if data.num_groups > 1:
        # With less, a transition that one person never made is all but ruled out for them.
        settings = {"transition_concentration": 1.0} | settings
    return settings


def _implied(data: Sequences, given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that go with ordered phases and with a fixed number of states."""
    implied: dict[str, Any] = {}
    if (ordered := given.get("ordered", False)) not in (True, False):
        raise InputError(f"ordered must be true or false, not {ordered!r}.")
    for name in ("phase_concentration", "phase_stickiness", "anchor_ends") if ordered else ("length_shape",):
        if given.get(name):
            raise InputError(
                f"{name} is not a setting of phases that are {'' if ordered else 'not '}ordered."
            )
    if ordered:
        implied["keyword_strength"] = _ORDERED_KEYWORD_STRENGTH
    if (size := given.get("num_states")) is not None:
        if require_count("The number of states", size) > _MOST_STATES:
            raise InputError(f"A fixed number of states can be at most {_MOST_STATES}, not {size}.")
        if not data._gaze_timeline.size:
            raise InputError("These data have no gaze, and so no states whose number could be fixed.")
        if "state_concentration" in given:
            raise InputError("A fixed number of states has no state_concentration.")
        # Every row of transitions, and every state's weights of its components, is then uniform.
        implied |= {
            "transition_concentration": float(size),
            "component_concentration": float(FIXED_COMPONENTS),
        }
    return implied


def build(
    data: Sequences, num_phases: int, defaults: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[PhaseProcess, StatePrior, Family, TopicPrior, Hyperpriors, int, bool]:
    """The fields of a model."""
    settings = {**defaults, **_implied(data, overrides), **overrides}

    def number(name: str, or_zero: bool = False) -> Any:
        optional = name in _OPTIONAL or (name in defaults and defaults[name] is None)
        return None if optional and settings[name] is None else require_number(name, settings[name], or_zero)

    anchor_ends, strength = settings["anchor_ends"], settings["keyword_strength"]
    if anchor_ends not in (None, True, False):
        raise InputError(f"anchor_ends must be true or false, not {anchor_ends!r}.")
    if not isinstance(strength, int | float) or not strength >= 1:
        raise InputError(f"keyword_strength must be at least 1 (inf makes it a rule), not {strength!r}.")
    keyword_phase = _keyword_phase(settings["keywords"], data, num_phases)
    keywords: dict[str, Any] = {"keyword_phase": keyword_phase, "keyword_strength": float(strength)}
    phases = (
        OrderedPhases(int(num_phases), settings["length_shape"], **keywords)
        if settings["ordered"]
        else MarkovPhases(
            num_phases=int(num_phases),
            anchor_ends=data.num_words > 0 if anchor_ends is None else bool(anchor_ends),
            phase_concentration=number("phase_concentration"),
            phase_stickiness=number("phase_stickiness", or_zero=True),
            **keywords,
        )
    )
    stickiness = _stickiness(settings["state_stickiness"], data.num_groups)
    states = StatePrior(
        **{name: number(name) for name in GAZE_CONCENTRATIONS},
        stickiness=stickiness,
        num_states=settings["num_states"],
    )
    topics = TopicPrior(
        data.vocabulary_size, data.num_contexts, **{name: number(name) for name in WORD_CONCENTRATIONS}
    )
    family = build_family(data, settings, overrides)
    num_features = data.num_features if data._gaze_timeline.size else 0
    if num_features:
        family.check(np.asarray(data.gaze))

    present = concentration_names(states, topics, bool(num_features), data.num_words > 0)
    hyperpriors = _hyperpriors(settings["learn"])
    is_given = "mean_precision" in overrides or not isinstance(settings["emissions"], str)
    if (
        num_features
        and type(family) in (Gaussian, DiagonalGaussian)
        and ("learn" in overrides or not is_given)
    ):
        present.append("mean_precision")
    if "transition_concentration" in present:
        present.append("state_stickiness")
    if "state_stickiness" in hyperpriors and (np.ndim(own := settings["state_stickiness"]) or not own):
        raise InputError("To learn state_stickiness, give it one value above 0 to start from.")
    if "learn" in overrides and (missing := [name for name in hyperpriors if name not in present]):
        raise InputError(f"Cannot learn {missing[0]}: the model for these data does not have it.")
    learned = {name: prior for name, prior in hyperpriors.items() if name in present}
    return phases, states, family, topics, learned, num_features, data.num_words > 0


def replaced(model: _Model, values: Mapping[str, Any]) -> _Model:
    """The model with these hyperparameters, which may be traced."""
    family, has_gaze = model.emissions, bool(model.num_features)
    concentrations = concentration_names(model.states, model.topics, has_gaze, model.has_words)
    is_markov = isinstance(model.phases, MarkovPhases) and model.num_phases > 1
    of_phases = ["phase_concentration", "phase_stickiness"] if is_markov else []
    parts = [name for name, part in model._parts.items() if part.priors()]
    of_family = [field.name for field in fields(family) if has_gaze and not field.metadata.get("static")]
    sticks = ["state_stickiness"] if "transition_concentration" in concentrations else []
    for name, value in values.items():
        require_choice(
            f"setting of this {type(model).__name__}:",
            name,
            [*concentrations, *sticks, *of_phases, *of_family, *parts],
        )
        model = replace(
            model, hyperpriors={other: x for other, x in model.hyperpriors.items() if other != name}
        )
        if name in parts:
            model = model._with_fixed(name, value)
        elif name in concentrations:
            model = model._with_concentrations({name: require_number(name, value)})
        elif name in sticks:
            model = replace(
                model, states=replace(model.states, stickiness=_stickiness(value, model.states.num_groups))
            )
        elif name in of_phases:
            number = require_number(name, value, or_zero=name == "phase_stickiness")
            model = replace(model, phases=replace(model.phases, **{name: number}))
        elif np.shape(value) != (shape := np.shape(getattr(family, name))):
            raise InputError(f"{name} has the shape {shape}, not {np.shape(value)}.")
        else:
            model = replace(model, emissions=replace(model.emissions, **{name: jnp.asarray(value, float)}))
    return model


def concentration_names(states: StatePrior, topics: TopicPrior, has_gaze: bool, has_words: bool) -> list[str]:
    """The names of those that a model has."""
    names = [name for name in GAZE_CONCENTRATIONS if has_gaze and getattr(states, name) is not None]
    if "state_concentration" not in names:
        names = [name for name in names if name != "transition_concentration"]
    elif states.num_states is not None:
        names.remove("state_concentration")
    return names + [name for name in WORD_CONCENTRATIONS if has_words and getattr(topics, name) is not None]


def _stickiness(value: Any, num_groups: int) -> Float[Array, " groups"]:
    require_positive("state_stickiness", value, or_zero=True)
    if np.shape(value) not in ((), (num_groups,)):
        raise InputError(f"state_stickiness must be a single number, or one for each of {num_groups} groups.")
    return jnp.broadcast_to(jnp.asarray(value, float), (num_groups,))


def _hyperpriors(learn: Any) -> Hyperpriors:
    if isinstance(learn, str) or not isinstance(learn, Iterable):
        raise InputError("learn must list concentrations, or map each to its Gamma prior's (shape, rate).")
    priors = (
        dict(learn)
        if isinstance(learn, Mapping)
        else {name: _OWN_PRIORS.get(name, (1.0, 1.0)) for name in map(str, learn)}
    )
    for name, prior in priors.items():
        require_choice(
            "concentration to learn", name, (*GAZE_CONCENTRATIONS, *WORD_CONCENTRATIONS, *_OWN_PRIORS)
        )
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
