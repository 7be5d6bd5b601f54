"""What each measure is called, in a table and in a sentence, and how its values are shown."""

from typing import Any, NamedTuple

_PCT, _FINE, _COARSE, _MOVES = "z.1%", "z.2f", "z.1f", "transitions"
# Each measure's column, its name in a sentence, its format, and the family that it is tested in.
_NAMES = {
    "stay": ("stay", "stay probability", _PCT, _MOVES),
    "entropy": ("entropy", "transition entropy in bits", _FINE, _MOVES),
    "transition": ("state_{state}_to_{to_state}", "chance of state {to_state} after {state}", _PCT, _MOVES),
    "share": ("state_{state}", "share of state {state}", _PCT, "shares"),
    "share_entropy": ("share_entropy", "entropy of the shares in bits", _FINE, "shares"),
    "phase_share": ("phase_{phase}", "share of phase {phase}", _PCT, "phases"),
    "onset_s": ("phase_{phase}_onset_s", "onset of phase {phase} in s", _FINE, "phases"),
    "length_s": ("phase_{phase}_length_s", "length of phase {phase} in s", _FINE, "phases"),
    "onset_steps": ("phase_{phase}_onset_steps", "onset of phase {phase} in steps", _COARSE, "phases"),
    "length_steps": ("phase_{phase}_length_steps", "length of phase {phase} in steps", _COARSE, "phases"),
    "topic_share": ("topic_{topic}", "share of topic {topic}", _PCT, "topics"),
    "phase_topic": ("phase_{phase}_topic_{topic}", "share of topic {topic} in phase {phase}", _PCT, "topics"),
    "n_fixations": ("n_fixations", "number of fixations", _COARSE, "fixations"),
    "duration_ms": ("mean_duration_ms", "fixation duration in ms", _COARSE, "fixations"),
    "amplitude": ("mean_amplitude", "saccade amplitude", "z.4g", "fixations"),
    "dwell_ms": ("{area}_dwell_ms", "dwell time on {area} in ms", _COARSE, "areas"),
    "dwell_steps": ("{area}_dwell_steps", "number of fixations on {area}", _FINE, "areas"),
    "first_ms": ("{area}_first_ms", "time to first fixation on {area} in ms", _COARSE, "areas"),
    "first_steps": ("{area}_first_steps", "number of fixations before {area}", _FINE, "areas"),
    "visits": ("{area}_visits", "number of visits to {area}", _FINE, "areas"),
    "span_ms": ("span_ms", "span from eye to voice in ms", _COARSE, "span"),
}


class Measure(NamedTuple):
    measure: str
    state: int | None = None
    to_state: int | None = None
    phase: int | None = None
    topic: int | None = None
    area: str | None = None
    """An area of interest, or a learned region as in "region_1"."""
    stream: str | None = None
    """None for the streams `gaze` and `words`."""

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Measure":
        return cls(*map(row.get, cls._fields))  # type: ignore[arg-type]

    @property
    def column(self) -> str:
        return (f"{self.stream}_" if self.stream else "") + _NAMES[self.measure][0].format(**self._asdict())

    @property
    def name(self) -> str:
        return _NAMES[self.measure][1].format(**self._asdict()) + (f" ({self.stream})" if self.stream else "")

    @property
    def family(self) -> str:
        return _NAMES[self.measure][3]

    def show(self, value: float, sign: str = "") -> str:
        return format(value, sign + _NAMES[self.measure][2])
