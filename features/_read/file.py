"""One file's content as bytes or UTF-8 text, unpacked and within the limits."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gazezoo.features._read import limits
from gazezoo.features._read.account import Account
from gazezoo.features._read.encoding import detect_encoding, telling_words
from gazezoo.models import InputError

BLOCK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 14


class WrongKindError(InputError):
    """A file that holds something else. In a folder it is passed over; named by itself it is an error."""


class File:
    def __init__(self, path: Path, account: Account, encoding: str | None = None) -> None:
        self.path, self.account, self.encoding = path, account, encoding

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def start(self) -> bytes:
        """The first bytes, after unpacking."""
        return next(self._chunks(_HEAD_BYTES), b"")

    @cached_property
    def _wide(self) -> str | None:
        """UTF-16 or UTF-32, whose line ends and digits have zeros in them."""
        found = detect_encoding(self.start) if b"\0" in self.start else ""
        return found if found.startswith(("utf-16", "utf-32")) else None

    @cached_property
    def head(self) -> str:
        """Enough of the text to recognise a format by. Empty for a binary file."""
        text = self.start.decode(self._wide or "utf-8", "replace").lstrip("\ufeff")
        controls = len(re.findall(r"[\x00-\x08\x0e-\x1a]", text.rstrip("\0")))
        return "" if controls > 4 + len(text) / 100 else text.replace("\r\n", "\n").replace("\r", "\n")

    def content(self, limit: int) -> bytes:
        parts, size = [], 0
        for part in self._chunks(BLOCK_BYTES):
            parts.append(part)
            size += len(part)
            if size > limit:
                raise InputError(f"{self} is larger than the limit of {limit >> 20} MiB. Split it.")
        return b"".join(parts)

    def text(self) -> str:
        """All of a document, whose lines may be of any length."""
        data = self.content(limits.DOCUMENT_BYTES)
        if wide := self._wide:
            data = data.decode(wide, "replace").encode()
        return self._tidied(data, is_utf8=bool(wide)).decode()

    def json(self) -> Any:
        text = self.text()
        brackets = re.sub(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', "", text, flags=re.DOTALL)
        opens = np.isin(np.frombuffer(brackets.encode(), np.uint8), list(b"[{")).astype(np.int8)
        if np.cumsum(2 * opens - 1, dtype=np.int32).max(initial=0) > limits.NESTING:
            raise InputError(
                f"{self} nests deeper than the limit of {limits.NESTING} levels. Export it again."
            )
        try:
            return json.loads(text)
        except ValueError as error:
            raise InputError(f"{self} is damaged JSON ({error}). Export it again.") from None

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines of UTF-8, a few megabytes at a time, with the number of the first. Each ends in \\n."""
        chunks = self._chunks(BLOCK_BYTES)
        if wide := self._wide:
            chunks = (text.encode() for text in codecs.iterdecode(chunks, wide, "replace"))
        line, rest = 1, b""
        for chunk in chunks:
            data = rest + chunk
            # A last \r may be half of a Windows line end.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            block, rest = self._tidied(data[:end], is_utf8=bool(wide)), data[end:]
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            lengths = np.append(np.diff(ends, prepend=-1), [len(rest)])
            if lengths.max() > limits.LINE_BYTES:
                raise InputError(
                    f"{self}, line {line + lengths.argmax()}: the line is longer than the limit of "
                    f"{limits.LINE_BYTES >> 20} MiB. The file is damaged or is no table; export it again."
                )
            if block:
                yield line, block
            line += len(ends)
        if rest:
            yield line, self._tidied(rest, is_utf8=bool(wide)).removesuffix(b"\n") + b"\n"

    def _chunks(self, size: int) -> Iterator[bytes]:
        try:
            with self.path.open("rb") as raw:
                packed = raw.peek(2)[:2] == b"\x1f\x8b"
                stream, total = gzip.GzipFile(fileobj=raw) if packed else raw, 0
                while chunk := stream.read(size):
                    total += len(chunk)
                    if packed and limits.unpacks_too_far(raw.tell(), total):
                        raise InputError(f"{self} {limits.UNPACKED_MESSAGE}")
                    yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{self} is a damaged or incomplete gzip file. Copy it again.") from None
        except OSError as error:
            raise InputError(
                f"{self} cannot be opened ({error.strerror}). Check the path and its rights."
            ) from None

    def _tidied(self, data: bytes, *, is_utf8: bool) -> bytes:
        if not data.isascii():
            data = (data if is_utf8 else self._as_utf8(data)).replace(codecs.BOM_UTF8, b"")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data.replace(b"\0", b"")

    def _as_utf8(self, data: bytes) -> bytes:
        data = data.removeprefix(codecs.BOM_UTF8)
        try:
            data.decode()
        except UnicodeDecodeError:
            pass
        else:
            return data
        if self.encoding is None:
            self.encoding = detect_encoding(telling_words(data))
            message = f"was read as {self.encoding}. If its letters look wrong, set --encoding."
            if self.encoding == "cp1252":
                self.account.note(f"Text that is not Unicode {message}")
            elif self.encoding != "utf-8":
                self.account.warn(f"{self} {message}")
        text = data.decode(self.encoding, "replace")
        if "\ufffd" in text:
            self.account.warn(
                f"{self} has bytes that are not {self.encoding}. If it is intact, set --encoding."
            )
        return text.encode(errors="replace")
