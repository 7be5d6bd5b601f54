"""`load`: a run folder, opened again."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gazezoo._archive import read_archive
from gazezoo._expertise.outcome import ExpertiseStudy
from gazezoo._front.phase_fit import PhaseFit
from gazezoo._run_folder import CHECKPOINT, MODEL
from gazezoo.models._errors import InputError


def load(folder: str | os.PathLike[str]) -> Any:
    """Open a saved run, as a `PhaseFit` or an `ExpertiseStudy`.

    Only its `model.zip` is read. That file holds no pickle, so opening it runs no code.
    """
    path = Path(folder) if Path(folder).is_file() else Path(folder) / MODEL
    if path.with_name(CHECKPOINT).exists() and (path.name == CHECKPOINT or not path.exists()):
        raise InputError(f"The run in {path.parent} is unfinished. Repeat its command with --resume.")
    if not path.exists():
        raise InputError(f"There is no saved run in {folder}: it has no {MODEL}.")
    builders: dict[str, Callable[[dict[str, Any]], Any]] = {
        "phases": PhaseFit._unpack,
        "expertise": ExpertiseStudy._unpack,
    }
    return read_archive(path, builders)
