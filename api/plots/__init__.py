"""Every figure of the reports, as a function that draws on Matplotlib axes and returns them.

A figure with one panel returns its `Axes`, and one with several returns a list. Without `ax`, it makes a
new pyplot figure. For several panels, `ax` is that many axes, or one whose place they share.
"""

from gazezoo.plots._areas import state_areas
from gazezoo.plots._chains import chain_agreement, chain_shares, traces
from gazezoo.plots._classification import (
    baselines,
    calibration,
    confusion_matrix,
    observer_probabilities,
    permutation_null,
    roc_curves,
    subset_accuracy,
)
from gazezoo.plots._features import feature_distributions
from gazezoo.plots._gallery import state_gallery
from gazezoo.plots._gaze import gaze_density, scanpaths
from gazezoo.plots._groups import group_effects, strategy_positions
from gazezoo.plots._predictive import predictive_checks, predictive_distributions
from gazezoo.plots._reasons import gaze_difference, largest_differences, source_weights
from gazezoo.plots._regions import regions
from gazezoo.plots._sensitivity import topic_sensitivity
from gazezoo.plots._speech import area_topics, gaze_lead
from gazezoo.plots._states import state_profiles
from gazezoo.plots._timelines import phase_course, timelines, trial_timeline
from gazezoo.plots._topics import phase_topics, state_topics, topic_words
from gazezoo.plots._transitions import phase_transitions, state_transitions

__all__ = [
    "area_topics",
    "baselines",
    "calibration",
    "chain_agreement",
    "chain_shares",
    "confusion_matrix",
    "feature_distributions",
    "gaze_density",
    "gaze_difference",
    "gaze_lead",
    "group_effects",
    "largest_differences",
    "observer_probabilities",
    "permutation_null",
    "phase_course",
    "phase_topics",
    "phase_transitions",
    "predictive_checks",
    "predictive_distributions",
    "regions",
    "roc_curves",
    "scanpaths",
    "source_weights",
    "state_areas",
    "state_gallery",
    "state_profiles",
    "state_topics",
    "state_transitions",
    "strategy_positions",
    "subset_accuracy",
    "timelines",
    "topic_sensitivity",
    "topic_words",
    "traces",
    "trial_timeline",
]
