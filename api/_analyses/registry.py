"""Every kind of section, in the order of the report."""

from gazezoo._analyses.checks.checks import Checks
from gazezoo._analyses.compare.comparison import GroupComparison
from gazezoo._analyses.gaze_lead.lead import GazeLead
from gazezoo._analyses.predict.result import LabelPrediction
from gazezoo._analyses.section import Section
from gazezoo._analyses.sensitivity.starts import Sensitivity
from gazezoo._analyses.strategies.strategies import Strategies

SECTIONS: dict[str, type[Section]] = {
    kind.key: kind for kind in (GroupComparison, Strategies, GazeLead, LabelPrediction, Checks, Sensitivity)
}
