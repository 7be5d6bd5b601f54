"""Every model of the zoo with the kernels that it offers, at settings that give telling draws."""

from dataclasses import replace

from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge
from gazezoo.models import Capacity, DPMixture, HDPTopics, InfiniteHMM, NestedHMM, PhaseHMM, StickyHMM

KERNELS = {
    DPMixture: [SplitMerge, Beam, BlockedGibbs],
    InfiniteHMM: [Beam, BlockedGibbs],
    StickyHMM: [Beam, BlockedGibbs],
    NestedHMM: [SMS, SplitMerge, Beam, BlockedGibbs],
    HDPTopics: [Beam, BlockedGibbs],
    PhaseHMM: [SMS, SplitMerge, Beam, BlockedGibbs],
}
PAIRS = [(kind, sampler) for kind, samplers in KERNELS.items() for sampler in samplers]
WEAK_LIMIT = Capacity(states=3, components=3, topics=3)

_STATES = {"component_scale": 1.5, "state_concentration": 0.6, "transition_concentration": 1.5}
_COMPONENTS = {"component_scale": 1.5, "component_concentration": 0.5}
_TOPICS = {"topic_concentration": 0.5, "context_topic_concentration": 0.8, "word_concentration": 0.5}
_SETTINGS = {
    DPMixture: _COMPONENTS,
    InfiniteHMM: _STATES,
    StickyHMM: _STATES | {"state_stickiness": 1.5},
    NestedHMM: _STATES | _COMPONENTS,
    HDPTopics: _TOPICS,
    PhaseHMM: _STATES | _COMPONENTS | _TOPICS | {"num_phases": 2, "anchor_ends": False},
}


def modalities(kind):
    return {"gaze": kind is not HDPTopics, "words": kind in (HDPTopics, PhaseHMM)}


def lively_model(kind, data, **changes):
    """It learns the last of its concentrations."""
    settings = _SETTINGS[kind]
    name = [name for name in settings if "concentration" in name][-1]
    return kind.for_data(data, **settings | changes, learn={name: (8, 8 / settings[name])})


def with_family(model, family):
    """The model with another emission family for its gaze, and nothing else changed."""
    return replace(model, streams=model.streams | {"gaze": model.streams["gaze"].updated(emissions=family)})
