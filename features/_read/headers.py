"""Column names: how they are compared, the units in them, and the spellings that labs use."""

import re
import unicodedata
from functools import lru_cache
from itertools import product
from typing import NamedTuple

MS_PER_UNIT = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6, "min": 6e4}

_UNIT_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec msecs millis millisecond milliseconds",
    "us": "us μs usec μsec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
    "min": "minutes",
    "px": "px pix pixel pixels",
    "deg": "deg degree degrees dva °",
    "norm": "norm normalized normalised",
    "mm": "mm",
    "cm": "cm",
}
UNITS = {word: unit for unit, words in _UNIT_SPELLINGS.items() for word in words.split()}


class Header(NamedTuple):
    """A column name without its case, spacing and unit: "Onset Time (ms)" is ("onsettime", "ms", "ms")."""

    key: str
    unit: str | None
    brackets: str


@lru_cache(maxsize=1 << 14)
def parse_header(name: str) -> Header:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name[:200])).lower()
    text = re.sub(r"(?:hh:mm:)?ss\.ms(?:ec)?", "s", text)  # As ELAN writes seconds.
    brackets = " ".join(re.findall(r"[\[(]([^\[\]()]*)[\])]", text))
    words = re.findall(r"[^\W_]+", re.sub(r"[\[(][^\[\]()]*[\])]", " ", text))
    units = [UNITS[word] for word in re.findall(r"[^\W_]+|°", brackets) if word in UNITS]
    if brackets.strip() == "min":
        units = ["min"]
    if len(words) > 1 and words[-1] in UNITS:
        units.append(UNITS[words.pop()])
        if len(words) > 1 and words[-1] == "in":
            words.pop()
    return Header("".join(words), units[0] if units else None, brackets)


def _spellings(*parts: str) -> frozenset[str]:
    """Every way to take one word from each part, where "-" stands for none."""
    choices = [[word.strip("-") for word in part.split()] for part in parts]
    return frozenset("".join(words) for words in product(*choices))


def _coordinate(axis: str, eye: str = "-") -> frozenset[str]:
    what = "- gaze eye fix fixation por gazepoint fixationpoint avg mean center centre centroid location"
    kind = "- pos position coord coordinate"
    orders = [
        (eye, what, kind, axis),
        (what, eye, kind, axis),
        (what, kind, axis, eye),
        (eye, what, axis, kind),
    ]
    orders += [(axis, what, kind, eye), (axis, eye, what, kind)]
    return frozenset().union(*(_spellings(*order) for order in orders))


_NUMBERED = "- id name number num nr no code index idx label"
_EVENT = "- fix fixation word event trial"
_CLOCK = "- time timestamp timecode"

# A column whose name is the role's own is taken outright; these are tried when there is none.
SPELLINGS = {
    "participant": _spellings("participant subject subj sub observer", _NUMBERED)
    | {"pid", "ppt", "pp", "vp", "sid", "recordingsessionlabel"},
    "trial": _spellings("trial", _NUMBERED),
    "stimulus": _spellings("stimulus stimuli stim image img picture media", "- id name file filename"),
    "eye": _spellings("eye", "- used tracked lr"),
    "time_ms": _spellings("- gaze sample recording", "time timestamp timecode")
    | {"t", "ts", "times", "timestamps"},
    "onset_ms": _spellings(_EVENT, "onset start begin", _CLOCK) | {"tstart", "tmin", "timestart"},
    "offset_ms": _spellings(_EVENT, "offset end stop", _CLOCK) | {"tend", "tmax", "timeend"},
    "duration_ms": _spellings(_EVENT, "duration dur"),
    "x": _coordinate("x"),
    "y": _coordinate("y"),
    "x_left": _coordinate("x", "l left"),
    "y_left": _coordinate("y", "l left"),
    "x_right": _coordinate("x", "r right"),
    "y_right": _coordinate("y", "r right"),
    "word": _spellings("word words token"),
    "text": _spellings("text transcript transcription utterance phrase sentence"),
    "speaker": _spellings("speaker spk spkr talker sprecher locuteur hablante", f"{_NUMBERED} tag") | {"who"},
}
POSITION_KEYS = frozenset().union(*(keys for role, keys in SPELLINGS.items() if role[0] in "xy"))
TIME_KEYS = frozenset().union(*(keys for role, keys in SPELLINGS.items() if role.endswith("_ms")))
KNOWN_KEYS = frozenset().union(*SPELLINGS.values())
