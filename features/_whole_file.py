"""Writing a file so that it appears whole or not at all."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gazezoo.models import InputError

_PAUSES = 0.05, 0.2, 0.75, 2


class LockedError(InputError):
    """A file that another program holds open, which on Windows cannot be replaced."""


def move(source: Path, target: Path) -> None:
    """Rename a file, with some patience: virus scanners and synchronised folders hold one for a moment."""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        with suppress(PermissionError):
            source.replace(target)
            return
    raise LockedError(
        f"{target if target.exists() else source} is open in another program, such as Excel. Close it, and "
        "run the command again."
    )


@contextmanager
def whole_file(path: Path, remedy: str, exclusive: bool = False) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on the disk.

    A link is followed, and a device such as standard output is written to, never replaced. `exclusive`
    says that `path` is ours alone: a link there is not followed, and a draft that a killed process left is
    used again.
    """
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        target = path if exclusive else path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{path.name}.{'partial' if exclusive else os.getpid()}")
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            move(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror or error}). {remedy}") from error
