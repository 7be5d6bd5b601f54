"""Bayesian models of where people look and what they say."""

from typing import TYPE_CHECKING

from gazezoo.models._lazy import on_first_use

if TYPE_CHECKING:
    from gazezoo._cache import keep_compilations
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
    from gazezoo._front.phase_counts import compare_phase_counts
    from gazezoo._front.phase_fit import PhaseFit
    from gazezoo._front.sensitivity import topic_sensitivity
    from gazezoo._front.shares import PhaseShares
    from gazezoo._front.study_expertise import study_expertise
    from gazezoo._load import load
    from gazezoo._people.comparison import GroupComparison, compare_groups
    from gazezoo._people.strategies import Strategies, find_strategies
    from gazezoo._speech.lead import GazeLead, find_gaze_lead
    from gazezoo.models._errors import GazezooWarning, InputError
else:  # So that `import gazezoo` does not wait for JAX.
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "_cache": ["keep_compilations"],
            "_diagnosis.evaluate": ["predict_labels"],
            "_diagnosis.result": ["LabelPrediction"],
            "_expertise.classifier": ["RVMClassifier"],
            "_expertise.simulate": ["simulate_expertise"],
            "_fit.tables": ["Decoding"],
            "_front.any_fit": ["Fit"],
            "_front.expertise_study": ["ExpertiseStudy"],
            "_front.fit": ["fit"],
            "_front.fit_phases": ["fit_phases"],
            "_front.observer_states": ["ObserverStates"],
            "_front.phase_counts": ["compare_phase_counts"],
            "_front.phase_fit": ["PhaseFit"],
            "_front.sensitivity": ["topic_sensitivity"],
            "_front.shares": ["PhaseShares"],
            "_front.study_expertise": ["study_expertise"],
            "_load": ["load"],
            "_people.comparison": ["GroupComparison", "compare_groups"],
            "_people.strategies": ["Strategies", "find_strategies"],
            "_speech.lead": ["GazeLead", "find_gaze_lead"],
            "models._errors": ["GazezooWarning", "InputError"],
        },
        subpackages=("features", "inference", "models", "plots"),
    )

__all__ = [
    "Decoding",
    "ExpertiseStudy",
    "Fit",
    "GazeLead",
    "GazezooWarning",
    "GroupComparison",
    "InputError",
    "LabelPrediction",
    "ObserverStates",
    "PhaseFit",
    "PhaseShares",
    "RVMClassifier",
    "Strategies",
    "compare_groups",
    "compare_phase_counts",
    "find_gaze_lead",
    "find_strategies",
    "fit",
    "fit_phases",
    "keep_compilations",
    "load",
    "predict_labels",
    "simulate_expertise",
    "study_expertise",
    "topic_sensitivity",
]
