"""Bounds far above any real file, so that a damaged one is refused before it fills the memory."""

LINE_BYTES = 1 << 20
# Formats that are parsed whole: JSON, XML, TextGrid and subtitles.
DOCUMENT_BYTES = 256 << 20
UNPACKED_BYTES = 32 << 30
# Real exports pack to between a third and a fiftieth. Small files are let off.
UNPACKED_RATIO = 250
UNPACKED_FREELY_BYTES = 32 << 20
NESTING = 100
SHEET_CELLS = 100_000_000
PARQUET_CELLS = 4_000_000_000
# How far down a file its header is looked for.
PREAMBLE_LINES = 200


def unpacks_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > min(UNPACKED_BYTES, max(UNPACKED_FREELY_BYTES, UNPACKED_RATIO * packed))


NESTED_MESSAGE = f"nests deeper than the limit of {NESTING} levels. Export it again."
UNPACKED_MESSAGE = (
    f"unpacks to more than the limit of {UNPACKED_RATIO} times its size or {UNPACKED_BYTES >> 30} GiB. "
    "If it is real data, save it as plain text first."
)
