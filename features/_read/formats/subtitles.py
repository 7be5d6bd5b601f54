"""SubRip and WebVTT subtitles: timed cues, with their numbers, notes, styles and markup set aside.

pysubs2 is not used, because it takes WebVTT's notes, cue names and inner times for text.
"""

import html
import re

import polars as pl

from gazezoo.features._read.options import SpeechOptions
from gazezoo.features._read.registry import SpeechFormat
from gazezoo.features._read.source import InputFile
from gazezoo.features._read.tiers import Interval, as_phrases
from gazezoo.models import InputError

_TIME = r"(?:[0-9]{1,5}:)?[0-9]{1,2}:[0-9]{1,2}(?:[.,][0-9]{1,6})?"
_TIMING = re.compile(rf"[ \t]*+({_TIME})[ \t]*+-->[ \t]*+({_TIME})(?!\S)")
_INNER_TIME = re.compile(rf"<({_TIME})>")
# Ruby text only shows how the word before it is said.
_MARKUP = re.compile(r"<rt>[^<>]*+|<[^<>]*+>|\{\\[^{}]*+\}")


def _ms(time: str) -> float:
    parts = reversed(time.replace(",", ".").split(":"))
    return 1000 * sum(float(part) * 60.0**place for place, part in enumerate(parts))


def _cues(source: InputFile) -> list[tuple[float, float, list[str]]]:
    lines = [*source.file.text().split("\n"), ""]
    is_vtt = lines[0].startswith("WEBVTT")
    cues: list[tuple[float, float, list[str]]] = []
    is_inside = False
    for at, line in enumerate(lines[:-1]):
        if timing := _TIMING.match(line):
            cues.append((_ms(timing[1]), _ms(timing[2]), []))
            is_inside = True
        elif re.match(r"\s*[0-9]+:[0-9:.,]+\s*-+>|[^a-zA-Z]*-->", line):
            raise InputError(
                f"{source}, line {at + 1}: {line[:60]!r} is not a start and an end time. Correct it."
            )
        elif not line or line.startswith("```"):
            # In WebVTT a blank line ends the cue, and what follows it is a name, a note or a style.
            is_inside &= not is_vtt
        elif line.strip().isdigit() and not lines[at - 1].strip() and "-->" not in lines[at - 2]:
            continue
        elif is_inside and not (line.strip().isdigit() and _TIMING.match(lines[at + 1])):
            cues[-1][2].append(line)
    return cues


def _read(source: InputFile, options: SpeechOptions) -> pl.DataFrame:
    cues = _cues(source)
    plain = [" ".join(_MARKUP.sub("", " ".join(lines)).split()) for *_, lines in cues]
    # Automatic captions scroll: each cue shows the line before it again.
    scrolls = any("<c>" in line and _INNER_TIME.search(line) for *_, lines in cues for line in lines)
    # Whisper's --highlight_words shows a phrase once for each word, with that word underlined.
    underlined = [re.findall(r"<u>([^<]*+)</u>", " ".join(lines)) for *_, lines in cues]
    highlights = any(
        plain[at] == plain[at - 1] and (underlined[at] or underlined[at - 1]) for at in range(1, len(cues))
    )

    intervals: list[Interval] = []
    shown = None
    for (start, end, lines), words in zip(cues, underlined, strict=True):
        lines = [line for line in lines if line.strip()]
        if scrolls and lines:
            lines, shown = lines[lines[0].strip() == shown :], _MARKUP.sub("", lines[-1]).strip()
        pieces = _INNER_TIME.split(" ".join(words if highlights else lines))
        edges = [start, *(min(max(_ms(time), start), end) for time in pieces[1::2]), end]
        for at, piece in enumerate(pieces[::2]):
            # In subtitles, a cue in round brackets describes a sound.
            text = re.sub(r"^\s*\(([^()]*)\)\s*$", r"[\1]", html.unescape(_MARKUP.sub("", piece)))
            intervals.append((edges[at], edges[at + 1], text))
    return as_phrases(source, intervals, may_be_pieces=len(intervals) == len(cues))


def _is_subtitles(source: InputFile) -> bool:
    return source.head.startswith("WEBVTT") or any(map(_TIMING.match, source.head.split("\n", 10)[:10]))


SUBTITLES = SpeechFormat(name="SRT or VTT subtitles", sniff=_is_subtitles, read=_read, rank=3)
