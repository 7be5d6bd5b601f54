from typing import Any


def phases_report(fit: Any, *, stimuli: Any = None, prediction: Any = None, sensitivity: Any = None) -> str:
    return ""


def expertise_report(study: Any, *, stimuli: Any = None) -> str:
    return ""


def check_stimuli(stimuli: Any, names: Any) -> None:
    pass
