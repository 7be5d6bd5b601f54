"""Bayesian models of where people look and what they say."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gazezoo._diagnosis.evaluate import predict_labels
    from gazezoo._diagnosis.observer_states import ObserverStates
    from gazezoo._diagnosis.shares import PhaseShares
    from gazezoo._expertise.classifier import RVMClassifier
    from gazezoo._expertise.outcome import ExpertiseStudy
    from gazezoo._expertise.simulate import simulate_expertise
    from gazezoo._expertise.study import study_expertise
    from gazezoo._load import load
    from gazezoo._phases.comparison import compare_groups
    from gazezoo._phases.fit import fit_phases
    from gazezoo._phases.result import PhaseFit
    from gazezoo._phases.sensitivity import topic_sensitivity
    from gazezoo.models._errors import GazezooWarning, InputError

__all__ = [
    "ExpertiseStudy",
    "GazezooWarning",
    "InputError",
    "ObserverStates",
    "PhaseFit",
    "PhaseShares",
    "RVMClassifier",
    "compare_groups",
    "fit_phases",
    "load",
    "predict_labels",
    "simulate_expertise",
    "study_expertise",
    "topic_sensitivity",
]

# Names load on first use, so that `import gazezoo` does not wait for JAX.
_HOMES = {
    "ExpertiseStudy": "gazezoo._expertise.outcome",
    "GazezooWarning": "gazezoo.models._errors",
    "InputError": "gazezoo.models._errors",
    "ObserverStates": "gazezoo._diagnosis.observer_states",
    "PhaseFit": "gazezoo._phases.result",
    "PhaseShares": "gazezoo._diagnosis.shares",
    "RVMClassifier": "gazezoo._expertise.classifier",
    "compare_groups": "gazezoo._phases.comparison",
    "fit_phases": "gazezoo._phases.fit",
    "load": "gazezoo._load",
    "predict_labels": "gazezoo._diagnosis.evaluate",
    "simulate_expertise": "gazezoo._expertise.simulate",
    "study_expertise": "gazezoo._expertise.study",
    "topic_sensitivity": "gazezoo._phases.sensitivity",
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
