"""Bayesian models of where people look and what they say."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gazezoo._diagnosis.evaluate import predict_labels
    from gazezoo._diagnosis.result import LabelPrediction
    from gazezoo._expertise.classifier import RVMClassifier
    from gazezoo._expertise.simulate import simulate_expertise
    from gazezoo._fit.tables import Decoding
    from gazezoo._front.any_fit import Fit
    from gazezoo._front.expertise_study import ExpertiseStudy
    from gazezoo._front.fit import fit
    from gazezoo._front.fit_phases import fit_phases
    from gazezoo._front.observer_states import ObserverStates
    from gazezoo._front.phase_fit import PhaseFit
    from gazezoo._front.sensitivity import topic_sensitivity
    from gazezoo._front.shares import PhaseShares
    from gazezoo._front.study_expertise import study_expertise
    from gazezoo._load import load
    from gazezoo._phases.comparison import GroupComparison, compare_groups
    from gazezoo.models._errors import GazezooWarning, InputError

__all__ = [
    "Decoding",
    "ExpertiseStudy",
    "Fit",
    "GazezooWarning",
    "GroupComparison",
    "InputError",
    "LabelPrediction",
    "ObserverStates",
    "PhaseFit",
    "PhaseShares",
    "RVMClassifier",
    "compare_groups",
    "fit",
    "fit_phases",
    "load",
    "predict_labels",
    "simulate_expertise",
    "study_expertise",
    "topic_sensitivity",
]

# Names load on first use, so that `import gazezoo` does not wait for JAX.
_HOMES = {
    "Decoding": "gazezoo._fit.tables",
    "ExpertiseStudy": "gazezoo._front.expertise_study",
    "Fit": "gazezoo._front.any_fit",
    "GazezooWarning": "gazezoo.models._errors",
    "GroupComparison": "gazezoo._phases.comparison",
    "InputError": "gazezoo.models._errors",
    "LabelPrediction": "gazezoo._diagnosis.result",
    "ObserverStates": "gazezoo._front.observer_states",
    "PhaseFit": "gazezoo._front.phase_fit",
    "PhaseShares": "gazezoo._front.shares",
    "RVMClassifier": "gazezoo._expertise.classifier",
    "compare_groups": "gazezoo._phases.comparison",
    "fit": "gazezoo._front.fit",
    "fit_phases": "gazezoo._front.fit_phases",
    "load": "gazezoo._load",
    "predict_labels": "gazezoo._diagnosis.evaluate",
    "simulate_expertise": "gazezoo._expertise.simulate",
    "study_expertise": "gazezoo._front.study_expertise",
    "topic_sensitivity": "gazezoo._front.sensitivity",
}
_PACKAGES = "features", "inference", "models", "plots"


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"gazezoo.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'gazezoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
