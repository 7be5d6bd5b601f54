"""Transcripts with times on each line: in brackets, as Whisper prints them, or in CHAT's time marks."""

import re
from typing import Any

import polars as pl

from gazezoo.features._read.account import counted
from gazezoo.features._read.formats.word_table import read_rows
from gazezoo.features._read.options import SpeechOptions
from gazezoo.features._read.registry import SpeechFormat
from gazezoo.features._read.source import InputFile
from gazezoo.models import InputError

_TIME = r"[0-9][0-9:;.,]*+"
_BRACKETED = re.compile(
    rf"\s*+(?:(?P<speaker>[^\W\d][\w .'-]{{,40}}?):? +)?[\[(] *(?P<start>{_TIME}) ?(?P<unit>m?s)? *"
    rf"(?:(?:-*>|[-\u2013\u2014\u2192]+>?|to) *(?P<end>{_TIME}) ?m?s? *)?[\])]:?(?P<text>.*)"
)
_TIME_MARK = re.compile(r'[\x15\u2022\u00b7]?(?:%\w+:"[^"]*"_|(?<!\w))([0-9]+)_([0-9]+)-?[\x15\u2022\u00b7]?')
# CHAT's codes, and what stands for each in any other transcript.
_CHAT_CODES = {
    r"\[[^\[\]]*\]|(?<!\S)(?:\+\S+|0\S*)|@\S+|[<>\u2308-\u230b\u2191\u2193]": "",  # Notes, ends, omitted words.
    r"&[=+*{}]\S+|\b(?:xxx|yyy|www)\b|\([\d:.]+\)": "[noise]",  # Sounds, fragments, unclear speech, pauses.
    r"&[-~]?|[():^]": "",  # A filler is a word, and "(be)cause" and "no:" are spelled out.
}


def _is_bracketed(source: InputFile) -> bool:
    """Whether a good part of the first lines has a clock or a span in brackets. "[1]" may number a line."""
    lines = [_BRACKETED.match(line) for line in source.head.split("\n")[:60] if line.strip()]
    timed = [found for found in lines if found and (found["end"] or not found["start"].isdigit())]
    return len(timed) > len(lines) / 5


def _read_bracketed(source: InputFile, options: SpeechOptions) -> pl.DataFrame:
    """A line with no time goes on from the one before."""
    rows: list[tuple[int, dict[str, Any]]] = []
    for line, text in enumerate(source.file.text().split("\n"), 1):
        if found := _BRACKETED.match(text):
            times = {f"{side} {found['unit'] or ''}": found[side] for side in ("start", "end") if found[side]}
            rows.append((line, times | {"text": found["text"], "speaker": found["speaker"]}))
        elif re.match(r"\W*[0-9]+:[0-9]", text):
            raise InputError(f"{source}, line {line}: {text[:60]!r} has no time in brackets. Correct it.")
        elif rows and not text.startswith(("whisper_", "```")):
            rows[-1][1]["text"] += f"\n{text}"
        elif text.strip():
            source.account.note(f"{source}: left out the lines around the timed ones, which are no speech.")
    return read_rows(source, options, rows)


def _read_chat(source: InputFile, options: SpeechOptions) -> pl.DataFrame:
    """An utterance's own words, or its %wor tier if that times them one by one."""
    utterances: list[tuple[int, str, str]] = []
    line = 1
    # A line that begins with a blank goes on from the one before.
    for text in re.split(r"\n(?![ \t])", source.file.text()):
        if found := re.match(r"\*([^\s:]+):(.*)", text, re.DOTALL):
            utterances.append((line, found[1], found[2]))
        elif utterances and text.startswith("%wor:") and _TIME_MARK.search(text):
            utterances[-1] = (*utterances[-1][:2], text.removeprefix("%wor:"))
        line += 1 + text.count("\n")
    rows, untimed = [], []
    for line, speaker, text in utterances:
        *pieces, rest = _TIME_MARK.split(text)
        untimed += [line] if re.search(r"\w", _spoken(rest)) else []
        for said, start, end in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            rows.append(
                (
                    line,
                    {
                        "start_ms": start,
                        "end_ms": end,
                        "text": _spoken(said) or "[noise]",
                        "speaker": speaker,
                    },
                )
            )
    if not rows:
        raise InputError(f"{source} is CHAT with no time marks. Link it to its audio in CLAN, or align it.")
    if untimed:
        source.warn(
            f"left out words with no time mark in {counted(len(untimed), 'utterance')}, from line {untimed[0]} on."
        )
    return read_rows(source, options, rows)


def _spoken(text: str) -> str:
    for code, plain in _CHAT_CODES.items():
        text = re.sub(code, plain, text)
    return " ".join(text.split())


BRACKETED = SpeechFormat(name="lines with bracketed times", sniff=_is_bracketed, read=_read_bracketed, rank=4)
CHAT = SpeechFormat(
    name="CHAT",
    sniff=lambda source: re.search(r"(?m)^(?:@Begin\s*$|@Participants:|\*[A-Z0-9]{3}:\t)", source.head),
    read=_read_chat,
    rank=2,
)
