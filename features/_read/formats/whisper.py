"""The JSON of Whisper, WhisperX, whisper-timestamped, faster-whisper, whisper.cpp and Transformers, and of
AssemblyAI, Amazon Transcribe, Deepgram and Google Speech-to-Text.

Times are seconds, except in whisper.cpp and AssemblyAI. A segment with no timed words is read as a phrase.
"""

import math
import re
from itertools import groupby
from statistics import median
from typing import Any

import polars as pl

from gazezoo.features._read.account import counted
from gazezoo.features._read.file import WrongKindError
from gazezoo.features._read.headers import MS_PER_UNIT
from gazezoo.features._read.options import SpeechOptions
from gazezoo.features._read.registry import SpeechFormat
from gazezoo.features._read.source import InputFile
from gazezoo.features._read.tokens import joined_pieces, without_silence
from gazezoo.models import InputError

# Where a document may keep its words or segments. "*" is every item of a list.
_PATHS = (
    *(("words",), ("segments",), ("word_segments",), ("chunks",), ("transcription",), ()),
    ("results", "items"),
    ("results", "channels", "*", "alternatives", 0, "words"),
    ("results", "*", "alternatives", 0, "words"),
    ("response", "results", "*", "alternatives", 0, "words"),
)
_TEXTS = ("word",), ("text",), ("alternatives", 0, "content")
_STARTS, _ENDS = ((side, f"{side}_time", f"{side}Time", f"{side}Offset") for side in ("start", "end"))
# No word or segment lasts this many seconds.
_SURELY_MS = 60
_SCHEMA = {
    "onset_ms": pl.Float64,
    "offset_ms": pl.Float64,
    "text": pl.String,
    "speaker": pl.String,
    "confidence": pl.Float64,
}


def _at(value: Any, path: tuple[str | int, ...]) -> Any:
    match path, value:
        case (), _:
            return value
        case ("*", *rest), list():
            found = [part for item in value if isinstance(part := _at(item, tuple(rest)), list)]
            return [item for part in found for item in part] if found else None
        case (int(key), *rest), [_, *_]:
            return _at(value[key], tuple(rest))
        case (str(key), *rest), dict():
            return _at(value.get(key), tuple(rest))
    return None


def _text(item: dict[str, Any]) -> Any:
    return next((text for path in _TEXTS if (text := _at(item, path)) is not None), None)


def _items(document: Any) -> list[dict[str, Any]] | None:
    lists = [_at(document, path) for path in _PATHS]
    lists = [
        items for items in lists if isinstance(items, list) and all(isinstance(item, dict) for item in items)
    ]
    items = next(
        (items for items in lists if items), lists[0] if lists and isinstance(document, dict) else None
    )
    if items and _text(items[0]) is None and "words" not in items[0]:
        return None
    # Google lists every word again, with its speaker, in its last result.
    tagged = [item for item in items or () if item.get("speakerTag")]
    return items and [item for item in tagged or items if item.get("type") != "punctuation"]


def _is_transcript(source: InputFile) -> bool:
    # A comment makes it no JSON, and the message should say so.
    if not re.match(r'(?:\s*(?://|#|/\*).*\n)*+\s*(?:\{\s*["}]|\[\s*[\[{\]])', source.head):
        return False
    if _items(source.file.json()) is None:
        raise WrongKindError(
            f"{source} is JSON, but has no list of segments or words. Give a transcript or a table."
        )
    return True


def _number(value: Any, scale: float = 1) -> float | None:
    if isinstance(value, dict):
        value = (_number(value.get("seconds")) or 0) + (_number(value.get("nanos")) or 0) / 1e9
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}(?:\.[0-9]+)?s?", value):
        value = float(value.removesuffix("s"))
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15
    return round(value * scale, 6) if is_number else None


def _span(item: dict[str, Any], scale: float) -> list[float | None]:
    if isinstance(offsets := item.get("offsets"), dict):
        return [_number(offsets.get("from")), _number(offsets.get("to"))]
    start, end = (next((item[key] for key in keys if key in item), None) for keys in (_STARTS, _ENDS))
    # Google leaves out a time of 0.
    start = 0 if start is None and {"endTime", "endOffset"} & set(item) else start
    pair = item.get("timestamp")
    return [
        _number(time, scale) for time in (pair if isinstance(pair, list) and len(pair) == 2 else (start, end))
    ]


def _scale(source: InputFile, items: list[dict[str, Any]]) -> float:
    """Milliseconds in the unit of plain times."""
    if not any("offsets" in item for item in items):
        source.account.used.add("time_unit")
    spans = (_span(item, 1) for item in items)
    lengths = [end - start for start, end in spans if start is not None and end is not None]
    return MS_PER_UNIT[
        source.options.time_unit or ("ms" if lengths and median(lengths) > _SURELY_MS else "s")
    ]


def _read(source: InputFile, options: SpeechOptions) -> pl.DataFrame:
    segments = _items(source.file.json()) or []
    scale = _scale(source, segments)
    # A bare list of words is one segment, so that a word with no time lies between its neighbours.
    segments = [{"words": segments}] if segments and "word" in segments[0] else segments
    rows, untimed = [], 0
    for number, segment in enumerate(segments, 1):
        words = segment.get("words") or [segment]
        if not isinstance(words, list) or not all(isinstance(word, dict) for word in words):
            raise InputError(
                f"{source}, segment {number}: its words are not a list of objects. Transcribe it again."
            )
        spans = [_span(word, scale) for word in words]
        untimed += sum(start is None for start, _ in spans)
        _fill_in(spans, *_span(segment, scale))
        for word, (start, end) in zip(words, spans, strict=True):
            text = _text(word)
            if not isinstance(text, str) or start is None or (math.inf if end is None else end) < start:
                raise InputError(
                    f"{source}, segment {number}: {str(text)[:60]!r} has no usable text, start and end. "
                    "Correct it."
                )
            speaker = next(
                (word[key] for key in ("speaker", "speaker_label", "speakerTag") if key in word),
                segment.get("speaker"),
            )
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
    table = joined_pieces(pl.DataFrame(rows, schema=_SCHEMA, orient="row"), source)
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


WHISPER = SpeechFormat(name="a JSON transcript", sniff=_is_transcript, read=_read, rank=1)
