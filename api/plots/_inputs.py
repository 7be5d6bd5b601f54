"""Refusing, in words, what a figure cannot be drawn from."""

from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.result import Findings
from gazezoo._fit.result import FitResult
from gazezoo.models import InputError


def require_fit(fit: object, *, gaze: bool = False, words: bool = False) -> None:
    if not isinstance(fit, FitResult):
        raise InputError(f"This figure shows a Fit, from fit_phases, fit or load, not {type(fit).__name__}.")
    if gaze and not fit.summary["n_states"]:
        raise InputError("This figure shows eye states, and the fit had no gaze: no States under that name.")
    if words and not fit.summary["n_topics"]:
        raise InputError("This figure shows topics, and the fit had no words: no Topics under that name.")


def require_study(study: object, *, fixations: bool = False) -> None:
    if not isinstance(study, Findings):
        raise InputError(
            f"This figure shows an ExpertiseStudy, from study_expertise or load, not {type(study).__name__}."
        )
    if fixations and not isinstance(study, ExpertiseResult):
        raise InputError("This figure needs the fixations, which only the whole study has, not a condition.")
