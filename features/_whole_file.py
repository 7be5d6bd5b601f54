"""Writing a file so that it appears whole or not at all."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gazezoo.models._errors import InputError

_PAUSES = 0.05, 0.2, 0.75, 2


class LockedError(InputError):
    """A file that another program holds open, which on Windows cannot be replaced."""


def _replace(draft: Path, target: Path) -> None:
    """Virus scanners and synchronised folders hold a new file for a moment."""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        with suppress(PermissionError):
            draft.replace(target)
            return
    raise LockedError(
        f"{target} is open in another program, such as Excel. Close it, and run the command again."
    )


@contextmanager
def whole_file(path: Path, remedy: str, exclusive: bool = False) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on the disk.

    A link is followed, and a device such as standard output is written to, never replaced. `exclusive`
    promises that no other process writes `path`, so a draft that a killed one left is used again.
    """
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{path.name}.{'partial' if exclusive else os.getpid()}")
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror or error}). {remedy}") from error
