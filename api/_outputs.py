"""The rule by which every command and `save` writes its files.

An input is never replaced. Nor is a file that the user did not name, unless we wrote it and it is unchanged:
it is refused before the work starts, or set aside with a warning. A hidden record beside the files has the
digest of each one that we wrote.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from gazezoo._console import warn
from gazezoo.features._read.source import files_among
from gazezoo.features._whole_file import move, whole_file
from gazezoo.models import InputError

MAKE_ROOM = "Whatever was saved before is intact: make room, and run again, with --resume if it is a study."


def refuse_inputs(paths: Iterable[Path], inputs: Collection[Any]) -> None:
    """Raise if any of the paths leads to a file that these files, folders and patterns name."""
    present = [path for path in paths if path.is_file()]
    for file in files_among(inputs) if present else ():
        if same := next((path for path in present if path.samefile(file)), None):
            raise InputError(
                f"{same} is one of the files to read, and an input is never replaced. Write --out somewhere "
                "else, or move that file out of the way. Delete it only if it is an earlier result."
            )


def set_aside(paths: Iterable[Path], why: str) -> None:
    """Rename each NAME.csv to NAME_earlier.csv, or if that is taken to NAME_earlier_2.csv, and warn."""
    moved = []
    for path in paths:
        endings = ("_earlier" + (f"_{number}" if number > 1 else "") for number in count(1))
        names = (path.with_stem(path.stem + ending) for ending in endings)
        move(path, kept := next(name for name in names if not os.path.lexists(name)))
        moved.append(f"{path} is now {kept.name}")
    if moved:
        warn(f"Set aside {why}: {'; '.join(moved)}.")


class Outputs:
    """The files that one result writes into a folder, under names that the user did not choose.

    Args:
        folder: The files' names are relative to it.
        owner: Tells apart the results that share a folder.
        unrecorded: Where there is no record, the names that an earlier result may have had.
    """

    def __init__(self, folder: Path, owner: str, unrecorded: Iterable[str] = ()) -> None:
        self.folder, self.record = folder, folder / f".{owner}.written"
        self.digests: dict[str, list[str]] = {name: [] for name in unrecorded}
        try:
            recorded = json.loads(self.record.read_bytes()).items()
            self.digests = {name: list(digests) for name, digests in recorded if _is_inside(name)}
        except (OSError, ValueError, AttributeError, TypeError):
            pass  # Without a record nothing counts as ours, so nothing can be lost.

    def _foreign(self, names: Iterable[str], new: Mapping[str, list[str]]) -> list[Path]:
        """Return the paths that hold anything but what we wrote there, or are about to write."""
        return [
            path
            for name in names
            if os.path.lexists(path := self.folder / name)
            and _digest(path) not in (*self.digests.get(name, ()), *new.get(name, ()))
        ]

    def require_free(self, names: Iterable[str]) -> None:
        """Raise if writing these files would displace one of the user's."""
        if foreign := self._foreign(names, {}):
            raise InputError(
                f"This would replace {', '.join(path.name for path in foreign)} in {self.folder}, which "
                "gazezoo has no record of writing, or which has changed since. Move that out of the way, or "
                "write somewhere else."
            )

    def remove(self, names: Collection[str]) -> None:
        """Delete those of the files that are ours and unchanged, and set the others aside."""
        set_aside(self._foreign(names, {}), "what gazezoo did not write, or has changed since")
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def stale(self, names: Collection[str]) -> list[str]:
        """Return the files of the earlier result that have none of these names."""
        return [name for name in self.digests if name not in names and os.path.lexists(self.folder / name)]

    def write(self, files: Mapping[str, bytes]) -> None:
        """Put these files, in this order, in place of all those of the earlier result."""
        new = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
        self.remove(self.stale(files))
        set_aside(self._foreign(files, new), "what gazezoo did not write, or has changed since")
        # Until the last file is there, the old content and the new both count as ours.
        self._record({name: [*self.digests.get(name, ()), *new[name]] for name in new})
        for name, content in files.items():
            self._put(self.folder / name, content)
        self._record(new)

    def _record(self, digests: dict[str, list[str]]) -> None:
        self.digests = digests
        if digests or self.record.exists():
            self._put(self.record, json.dumps(digests, indent=1).encode())

    def _put(self, path: Path, content: bytes) -> None:
        with whole_file(path, MAKE_ROOM, exclusive=True) as file:
            file.write(content)


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts and bool(Path(name).name)


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
