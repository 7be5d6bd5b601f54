"""The processes that share a mesh, and the decisions that they must take alike.

Each method waits for the other processes, so all must call the same ones in the same order.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import Mesh

from gazezoo.models import InputError

_Tree = TypeVar("_Tree")
_MESSAGE_BYTES = 2048


class _SharedError(InputError):
    """One that every process is raising."""


@dataclass(frozen=True)
class ProcessGroup:
    """By default a process on its own, for which nothing here costs anything."""

    size: int = 1
    is_first: bool = True

    @classmethod
    def of(cls, mesh: Mesh | None) -> "ProcessGroup":
        if mesh is None:
            return cls()
        if not isinstance(mesh, Mesh):
            raise InputError(
                'mesh must be a jax.sharding.Mesh, such as jax.make_mesh((2, 2), ("chains", "sequences")), '
                f"not {mesh!r}."
            )
        owners = {device.process_index for device in mesh.devices.flat}
        if owners == {jax.process_index()}:
            return cls()
        if len(owners) < jax.process_count():
            raise InputError(
                f"The mesh has devices of {len(owners)} of the {jax.process_count()} processes. "
                "It needs some of every process, or only this one's."
            )
        return cls(len(owners), jax.process_index() == 0)

    def follow_first(self, values: _Tree) -> _Tree:
        """The first process's values, whose shapes must be those of the others'."""
        if self.size == 1:
            return values
        firsts: _Tree = broadcast_one_to_all(values)
        return firsts

    def require_same(self, what: str, values: Any) -> None:
        """The values are a pytree of arrays, numbers and text."""
        if self.size == 1:
            return
        leaves, structure = jax.tree.flatten(values)
        # The structure has the static fields, and perhaps addresses, which differ between processes.
        digest = hashlib.sha256(re.sub("0x[0-9a-f]+", "", str(structure)).encode())
        for leaf in map(np.asarray, leaves):
            digest.update(repr(leaf.shape).encode() + leaf.tobytes())
        every = process_allgather(np.frombuffer(digest.digest(), np.uint8))
        if (differs := (every != every[0]).any(-1)).any():
            raise _SharedError(
                f"Processes 0 and {differs.argmax()} differ in {what}. "
                "All must run the same command on the same files, with one folder that they all see."
            )

    def _compare_notes(self, error: Exception | None) -> None:
        text = b"" if error is None else (str(error) or repr(error)).encode()[:_MESSAGE_BYTES]
        notes = process_allgather(np.frombuffer(text.ljust(_MESSAGE_BYTES, b"\0"), np.uint8))
        for process, note in enumerate(notes):
            if message := note.tobytes().rstrip(b"\0").decode(errors="ignore"):
                raise _SharedError(f"In process {process}: {message}" if process else message) from error

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block meets bad input or a bad file in one process, it fails in all, and none waits."""
        if self.size == 1:
            yield
            return
        try:
            yield
        except _SharedError:
            raise
        except (InputError, OSError) as error:
            self._compare_notes(error)
        else:
            self._compare_notes(None)

    @contextmanager
    def first_holds(self, context: AbstractContextManager[object]) -> Iterator[None]:
        """Only the first process enters the context. If it cannot, all fail."""
        with ExitStack() as stack:
            with self.together():
                if self.is_first:
                    stack.enter_context(context)
            yield
