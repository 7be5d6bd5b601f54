"""`load`: a run folder, opened again."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gazezoo._archive import read_archive
from gazezoo._public.result import Fit
from gazezoo._public.study_expertise import ExpertiseStudy
from gazezoo._run_folder import CHECKPOINT, MODEL
from gazezoo.models import InputError, SequenceModel


def load(folder: str | os.PathLike[str], *, model: SequenceModel | None = None) -> Any:
    """Open a saved run, as a `Fit` or an `ExpertiseStudy`.

    Only its `model.zip` is read. That file holds no pickle, so opening it runs no code. So if
    `gazezoo.fit` was given a model with classes or functions of your own, give that `model` here too.
    """
    path = Path(folder) if Path(folder).is_file() else Path(folder) / MODEL
    if path.with_name(CHECKPOINT).exists() and (path.name == CHECKPOINT or not path.exists()):
        raise InputError(
            f"The run in {path.parent} is unfinished. Repeat its command with --resume, "
            "or its call with the same checkpoint."
        )
    if not path.exists():
        raise InputError(f"There is no saved run in {folder}: it has no {MODEL}.")
    builders: dict[str, Callable[[dict[str, Any]], Any]] = {
        "fit": partial(Fit._unpack, model=model),
        "phases": Fit._unpack,
        "expertise": ExpertiseStudy._unpack,
    }
    return read_archive(path, builders if model is None else {"fit": builders["fit"]})
