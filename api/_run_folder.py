"""The folder that a study writes: who may write to it, and which of its files are the run's."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gazezoo._outputs import Outputs, refuse_inputs
from gazezoo.features._read.source import files_among
from gazezoo.models import InputError

FORMAT_VERSION = 4
SUMMARY, MODEL, CHECKPOINT, MANIFEST = "summary.json", "model.zip", "checkpoint.zip", "manifest.json"
REPORT, TRIALS = "report.html", "trials.html"
PHASE_COUNTS, FIGURES, FIGURE_FORMATS = "phase_counts.csv", "figures", ("pdf", "svg")
WHAT_TO_SHARE = (
    f"{REPORT} can be shared: it numbers the people, and has no transcript.\n"
    f"Participants' data are in {TRIALS}, {MODEL}, {SUMMARY}, the tables, and any figure of a trial's words."
)
DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError, OSError
"""What reading a damaged archive may raise."""
INPUTS: ContextVar[Collection[Any]] = ContextVar("inputs", default=())
"""The files, folders and patterns that the command which holds the folder reads."""
# The tables of stored runs that keep no record of their files. A new table is never added here.
_UNRECORDED_TABLES = (
    "steps words trials topics components sensitivity prediction_scores state_areas estimates "
    "group_differences sources differences features phase_times states transitions participant_measures "
    "regions area_topics gaze_leads group_effects group_measures strategies strategy_transitions "
    "strategy_scores predictions baselines subsets distributions permutations"
)


def is_archive(path: Path) -> bool:
    """Return whether the file is a saved model or checkpoint of ours, and not just named like one."""
    with suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
        return b'"format_version"' in archive.open(MANIFEST).read(100)
    return False


def holds_a_run(folder: Path) -> bool:
    return is_archive(folder / MODEL) or is_archive(folder / CHECKPOINT)


def files_of_run(out: Path) -> Outputs:
    """Return the run's tables, pages, figures and summary."""
    former = [f"{name}{end}.csv" for name in _UNRECORDED_TABLES.split() for end in ("", "_by_condition")]
    former += [f"{FIGURES}/{file.name}" for end in FIGURE_FORMATS for file in out.glob(f"{FIGURES}/*.{end}")]
    return Outputs(out, "run", former if is_archive(out / MODEL) else ())


def room_for_results(out: Path, tables: Collection[str], overwrite: bool) -> Outputs:
    """Return the run's files, unless these tables or its pages would displace what must stay."""
    if not overwrite and (out / SUMMARY).exists():
        refuse_a_finished_run(out, "pass overwrite=True")
    outputs, names = files_of_run(out), [*tables, REPORT, TRIALS, SUMMARY]
    is_a_run = holds_a_run(out) or outputs.record.exists()
    refuse_inputs([out / name for name in names], INPUTS.get())
    if not (overwrite and is_a_run):
        outputs.require_free(names if is_a_run else [*names, MODEL])
    return outputs


def drop_checkpoint(outputs: Outputs) -> None:
    """Delete the checkpoint of a run that is saved, or set aside a file that only has its name."""
    if is_archive(path := outputs.folder / CHECKPOINT):
        path.unlink()
    outputs.remove([CHECKPOINT])


def check_named_output(out: Path, inputs: Collection[Any]) -> None:
    """Raise unless the file that the user named with --out may be written."""
    refuse_inputs([out], inputs)
    for folder in (out.parent, Path(os.path.realpath(out)).parent):
        run = folder.parent if folder.name == FIGURES else folder
        if holds_a_run(run) or files_of_run(run).record.exists():
            raise InputError(f"{run} is a run's own folder, whose files must stay. Write --out elsewhere.")


def _create(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. A run needs a folder.")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"The folder {out} cannot be written to. Choose another.")


@contextmanager
def claim(out: Path) -> Iterator[None]:
    """Create the folder and keep other runs out of it. The system frees it however the process ends.

    Claim it before the work starts, so that no result is left with nowhere to go. Claims may nest.
    """
    _create(out)
    try:
        held = FileLock(out.resolve() / ".lock", is_singleton=True).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or choose another folder.") from None
    with held:
        yield


def refuse_a_finished_run(out: Path, remedy: str) -> None:
    if (out / SUMMARY).exists() or (out / MODEL).exists():
        raise InputError(f"{out} already holds a run. Choose another folder, delete that one, or {remedy}.")


def _refuse_the_folder_of_inputs(out: Path, inputs: Collection[Any]) -> None:
    """Raise if the run's tables would be read as data, or could take the place of some."""
    _create(out)
    # The readers themselves are asked whether they would come upon a new table there.
    with tempfile.NamedTemporaryFile(dir=out, suffix=".csv") as table:
        if any(file.name == Path(table.name).name for file in files_among(inputs)):
            raise InputError(
                f"--out {out} is among the files to read, so the results would be taken for data, and the "
                "run could not be resumed. Choose a folder outside them."
            )
    earlier = files_of_run(out).digests
    refuse_inputs([out / name for name in earlier] or out.glob("*.csv"), inputs)


@contextmanager
def claim_for_a_run(out: Path, resume: bool = False, inputs: Collection[Any] = ()) -> Iterator[None]:
    """Claim a folder that holds no run, or with `resume` any folder, for a command with these inputs."""
    _refuse_the_folder_of_inputs(out, inputs)
    with claim(out):
        if not resume and (out / CHECKPOINT).exists():
            raise InputError(
                f"{out} holds an unfinished run. Add --resume to go on, or choose another folder."
            )
        if not resume:
            refuse_a_finished_run(out, "extend it with --resume")
        token = INPUTS.set(inputs)
        try:
            yield
        finally:
            INPUTS.reset(token)
