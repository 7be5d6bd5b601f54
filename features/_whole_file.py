"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gazezoo.models._errors import InputError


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
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror or error}). {remedy}") from error
