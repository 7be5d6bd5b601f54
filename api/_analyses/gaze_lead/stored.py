"""Resuming a stored run in which the area at a fixed lead was a word's context."""

from dataclasses import replace
from pathlib import Path

from gazezoo._checkpoints import _stored
from gazezoo._fit.storage import fingerprint
from gazezoo.features._study import Study, encode, hold_out, tables_of


def with_stored_lead(
    data: Study, leads: list[float], folder: Path, holdout: float | None, holdout_by: str, seed: int
) -> Study:
    """Return the data as the run in the folder had them.

    An unfinished run does not record its lead, but that was one of the command's, and shows in its data.
    """
    if not leads or (stored := _stored(folder, "phases")) is None:
        return data
    for lead in (None, *leads):
        tried = encode(replace(tables_of(data), gaze_lead_ms=lead))
        train = tried if holdout is None else hold_out(tried, holdout, holdout_by, seed)[0]
        if fingerprint(train) == stored["identity"]["data"]:
            return tried
    return data
