"""BeGaze's Event Statistics and Raw Data tables. Milliseconds, pixels, "-" for missing."""

from gazezoo.features._read.options import GazeOptions
from gazezoo.features._read.recording import EYES, Recording, identifiers, lose_at, positions
from gazezoo.features._read.registry import GazeFormat
from gazezoo.features._read.source import Source
from gazezoo.features._read.table import Field

# With glasses, BeGaze calls a fixation a visual intake.
_FIXATION_KEYS = ("fixationposition{}", "visualintakeposition{}")


def _identifiers(source: Source, options: GazeOptions) -> dict[str, Field]:
    table = source.table
    return identifiers(
        table, options, **{role: table.find(role) for role in ("participant", "trial", "stimulus")}
    )


def _read_events(source: Source, options: GazeOptions) -> Recording:
    table = source.table
    fields = _identifiers(source, options)
    for pattern in _FIXATION_KEYS:
        fields |= positions(table, {"": pattern})
    fields |= {
        "eye": Field(table.find("eyelr"), "name"),
        "onset_ms": Field(table.find("eventstarttrialtime", "eventstartrawtime")),
        "duration_ms": Field(table.find("eventduration")),
    }
    only = table.find("category"), ("fixation", "visual intake")
    return Recording(fixations=table.read(fields, keep_others=True, only=only))


def _read_raw(source: Source, options: GazeOptions) -> Recording:
    table = source.table
    gaze = positions(table, {f"_{eye}": f"pointofregard{eye}{{}}" for eye in EYES})
    gaze = gaze or positions(table, {"": "pointofregardbinocular{}"})
    fields = _identifiers(source, options) | gaze | {"time_ms": Field(table.find("recordingtime"))}
    samples = table.read(fields, only=(table.find("categorygroup"), ("eye",)))
    return Recording(samples=lose_at(samples, 0), eye="both" if "x" in gaze else None)


EVENT_STATISTICS = GazeFormat(
    name="SMI BeGaze event statistics",
    headers=tuple(("eventduration", key.format("x"), key.format("y")) for key in _FIXATION_KEYS),
    read=_read_events,
)
RAW_DATA = GazeFormat(
    name="SMI BeGaze raw data",
    headers=tuple(
        ("recordingtime", f"pointofregard{eye}x", f"pointofregard{eye}y") for eye in (*EYES, "binocular")
    ),
    read=_read_raw,
)
