"""The folder that a study writes, and the `summary.json` that marks it as a run."""

import json
import math
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib import metadata
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from gazezoo.features._whole_file import whole_file
from gazezoo.models._errors import InputError

FORMAT_VERSION = 3
SUMMARY, MODEL, CHECKPOINT, REPORT = "summary.json", "model.zip", "checkpoint.zip", "report.html"
PHASE_COUNTS, FIGURES, FIGURE_FORMATS = "phase_counts.csv", "figures", ("pdf", "svg")
_RESULT = re.compile(
    r"report\.html|summary\.json|(steps|words|trials|topics|components|sensitivity|prediction_scores"
    r"|state_areas|estimates|phase_counts|group_differences|sources|differences|features"
    r"|phase_times|states|transitions|participant_measures|regions|area_topics|gaze_leads"
    r"|group_effects|group_measures|strategies|strategy_transitions|strategy_scores"
    r"|predictions|baselines|subsets|distributions|permutations)(_by_condition)?\.csv",
    re.IGNORECASE,
)


@contextmanager
def claim(out: Path) -> Iterator[None]:
    """Create the folder and keep other runs out of it. The system frees it however the process ends.

    Claim it before the work starts, so that no result is left with nowhere to go. Claims may nest.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. A run needs a folder.")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"The folder {out} cannot be written to. Choose another.")
    try:
        held = FileLock(out.resolve() / ".lock", is_singleton=True).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or choose another folder.") from None
    with held:
        yield


def holds_a_run(folder: Path) -> bool:
    return (folder / MODEL).exists() or (folder / CHECKPOINT).exists()


def refuse_a_finished_run(out: Path, remedy: str) -> None:
    if (out / SUMMARY).exists() or (out / MODEL).exists():
        raise InputError(f"{out} already holds a run. Choose another folder, delete that one, or {remedy}.")
    refuse_to_replace_own_files(out)


def refuse_to_replace_own_files(out: Path) -> None:
    """In a folder that holds no run, a file with a result's name may well be the study's input."""
    if taken := sorted(path.name for path in out.iterdir() if _RESULT.fullmatch(path.name)):
        raise InputError(f"A run would replace {', '.join(taken)} in {out}. Choose another folder.")


@contextmanager
def claim_for_a_run(out: Path, resume: bool = False) -> Iterator[None]:
    """Claim a folder that holds no run, or with `resume` any folder."""
    with claim(out):
        if not resume and (out / CHECKPOINT).exists():
            raise InputError(
                f"{out} holds an unfinished run. Add --resume to go on, or choose another folder."
            )
        if not resume:
            refuse_a_finished_run(out, "extend it with --resume")
        yield


def replacing(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a file of a claimed folder, which appears whole or not at all."""
    remedy = "Whatever was saved before is intact: make room, and run again with --resume."
    return whole_file(path, remedy, exclusive=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_summary(
    out: Path, kind: str, settings: Mapping[str, Any], seed: int, results: Mapping[str, Any]
) -> None:
    """Write `summary.json`. Call it last: its presence says that the run is whole."""
    versions = {name: metadata.version(name) for name in ("gazezoo", "jax", "numpyro", "numpy", "polars")}
    summary = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        **results,
        "settings": settings,
        "seed": seed,
        "versions": {"python": platform.python_version(), **versions},
    }
    text = json.dumps(_plain(summary), indent=2, ensure_ascii=False, allow_nan=False)
    write_text(out / SUMMARY, text + "\n")


def _plain(value: Any) -> Any:
    """Strict JSON: arrays become lists, paths text, and undefined numbers null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
