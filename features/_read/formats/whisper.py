"""The JSON of Whisper, WhisperX, whisper-timestamped, faster-whisper, whisper.cpp and Transformers.

Times are seconds, except in whisper.cpp. A segment with no timed words is read as a phrase.
"""

import math
import re
from itertools import groupby
from typing import Any

import polars as pl

from gazezoo.features._read.account import counted
from gazezoo.features._read.file import WrongKindError
from gazezoo.features._read.options import SpeechOptions
from gazezoo.features._read.registry import SpeechFormat
from gazezoo.features._read.source import Source
from gazezoo.features._read.tokens import without_silence
from gazezoo.models._errors import InputError

_LISTS = ("words", "segments", "word_segments", "chunks", "transcription")
_SCHEMA = {
    "onset_ms": pl.Float64,
    "offset_ms": pl.Float64,
    "text": pl.String,
    "speaker": pl.String,
    "confidence": pl.Float64,
}


def _items(document: Any) -> list[dict[str, Any]] | None:
    lists = [document.get(key) for key in _LISTS] if isinstance(document, dict) else [document]
    lists = [
        items for items in lists if isinstance(items, list) and all(isinstance(item, dict) for item in items)
    ]
    items = next(
        (items for items in lists if items), lists[0] if lists and isinstance(document, dict) else None
    )
    return None if items and not {"word", "text", "words"} & set(items[0]) else items


def _is_transcript(source: Source) -> bool:
    if not re.match(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])', source.head):
        return False
    if _items(source.file.json()) is None:
        raise WrongKindError(
            f"{source} is JSON, but has no list of segments or words. Give a transcript or a table."
        )
    return True


def _number(value: Any, scale: float = 1) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}(?:\.[0-9]+)?", value):
        value = float(value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15
    return round(value * scale, 6) if is_number else None


def _span(item: dict[str, Any]) -> list[float | None]:
    if isinstance(offsets := item.get("offsets"), dict):
        return [_number(offsets.get("from")), _number(offsets.get("to"))]
    pair = item.get("timestamp")
    return [
        _number(time, 1000)
        for time in (
            pair if isinstance(pair, list) and len(pair) == 2 else (item.get("start"), item.get("end"))
        )
    ]


def _read(source: Source, options: SpeechOptions) -> pl.DataFrame:
    segments = _items(source.file.json()) or []
    # A bare list of words is one segment, so that a word with no time lies between its neighbours.
    segments = [{"words": segments}] if segments and "word" in segments[0] else segments
    rows, untimed = [], 0
    for number, segment in enumerate(segments, 1):
        words = segment.get("words") or [segment]
        if not isinstance(words, list) or not all(isinstance(word, dict) for word in words):
            raise InputError(
                f"{source}, segment {number}: its words are not a list of objects. Transcribe it again."
            )
        spans = [_span(word) for word in words]
        untimed += sum(start is None for start, _ in spans)
        _fill_in(spans, *_span(segment))
        for word, (start, end) in zip(words, spans, strict=True):
            text = word.get("word", word.get("text"))
            if not isinstance(text, str) or start is None or (math.inf if end is None else end) < start:
                raise InputError(
                    f"{source}, segment {number}: {str(text)[:60]!r} has no usable text, start and end. "
                    "Correct it."
                )
            speaker = word.get("speaker", segment.get("speaker"))
            confidence = _number(
                next((word[key] for key in ("probability", "score", "confidence") if key in word), None)
            )
            rows.append(
                (
                    start,
                    end,
                    _encodable(text),
                    None if speaker is None else _encodable(str(speaker)),
                    confidence,
                )
            )
    if untimed:
        source.warn(f"placed {counted(untimed, 'word')} with no time between the neighbouring words.")
    table = pl.DataFrame(rows, schema=_SCHEMA, orient="row")
    return without_silence(
        table.drop(c for c in ("speaker", "confidence") if not table[c].count()), source, "text"
    )


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which is no character."""
    return text.encode(errors="replace").decode()


def _fill_in(spans: list[list[float | None]], first: float | None, last: float | None) -> None:
    """WhisperX leaves numerals and symbols without times. They share the room between their neighbours."""
    for is_untimed, group in groupby(range(len(spans)), lambda at: spans[at][0] is None):
        run = list(group)
        start = spans[run[0] - 1][1] if run[0] else first
        end = spans[run[-1] + 1][0] if run[-1] + 1 < len(spans) else last
        if is_untimed and (known := [time for time in (start, end) if time is not None]):
            step = max(known[-1] - known[0], 0) / len(run)
            for place, at in enumerate(run):
                spans[at] = [min(known) + step * place, min(known) + step * (place + 1)]


WHISPER = SpeechFormat(name="Whisper JSON", sniff=_is_transcript, read=_read, rank=1)
