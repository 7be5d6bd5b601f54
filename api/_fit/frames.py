"""Data frames with a row for each step, whose columns also say whose step it is and hold its covariates."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from gazezoo.models import Family, InputError, Sequences
from gazezoo.models._base.frames import Names, as_array, columns_of, named_parts
from gazezoo.models._families.inputs import as_names
from gazezoo.models.toolkit.checks import require_choice


def _covariates_in(emissions: Any) -> Iterator[str]:
    """Yield the columns that emissions read, in whichever form they are given."""
    if isinstance(emissions, Family):
        yield from emissions.inputs().columns
    elif isinstance(emissions, Mapping) and isinstance(emissions.get("family"), str):
        yield from as_names(emissions.get("covariates", ()))
    elif isinstance(emissions, Mapping):
        for part in emissions.values():
            yield from _covariates_in(part[0] if isinstance(part, tuple | list) and part else part)


def roles_of(model: Any, like: Sequences | None, settings: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """Return the arguments of `of_frames`, if anything names a column."""
    if like is not None:
        others = tuple(name for name in like.channels if name != "gaze")
        return (like.channel("gaze").names, others, like.naming) if like.naming else None
    features = tuple(name for _, own in named_parts(settings.get("emissions")).values() for name in own)
    read = [*as_names(settings.get("transition_covariates", ())), *_covariates_in(settings.get("emissions"))]
    read += [] if isinstance(model, type) else [x for part in model.parts.values() for x in part.covariates]
    naming = {role: list(as_names(settings.get(role, ()))) for role in ("sequence", "group")}
    if len(naming["group"]) > 1:
        raise InputError(f"group takes the name of one column, not {settings['group']!r}.")
    is_named = features or read or any(naming.values())
    return (features, tuple(dict.fromkeys(read)), naming) if is_named else None


def _text(frames: list[dict[str, Any]], name: str) -> pl.Series:
    """Return a column that names things. A whole number has one name, whatever its type."""
    cells = [cell for frame in frames for cell in frame[name]]
    if any(x is None or type(x).__name__ == "NAType" or x != x for x in cells):
        raise InputError(f"The column {name!r} says whose each row is, so it can have no missing value.")
    return pl.Series(name, [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in cells])


def of_frames(
    data: Any, features: Names, covariates: Names, naming: Mapping[str, Any]
) -> tuple[list[np.ndarray], Names, dict[str, Any]]:
    """Return each sequence's features, their names, and the other arguments of its `Sequences`.

    Args:
        data: A frame, or a list of them. A sequence never spans two.
        features: The columns to model. By default, all that have no other role.
        covariates: Those that become channels of their own.
        naming: The `naming` of the data that were fitted, or else just the columns `sequence` and `group`.
    """
    frames = [columns_of(one) for one in (data if isinstance(data, list | tuple) else [data])]
    keys = tuple(dict.fromkeys([*naming["group"], *naming["sequence"]]))
    if not frames or not all(frames):
        raise InputError(
            "Columns are named here, so give a data frame. For arrays, use Sequences.from_arrays."
        )
    features = features or tuple(name for name in frames[0] if name not in (*keys, *covariates))
    for frame, name in ((frame, name) for frame in frames for name in (*keys, *features, *covariates)):
        require_choice("column", name, frame)
    if not features or set(features) & {*keys, *covariates}:
        raise InputError(
            "The columns to model must be others than the covariates, the sequence and the group."
        )
    cells = {k: [as_array(x[k], f"the column {k!r}") for x in frames] for k in (*features, *covariates)}
    values = {name: np.concatenate(own).astype(float) for name, own in cells.items()}
    place = pl.Series("", np.repeat(range(len(frames)), [len(frame[features[0]]) for frame in frames]))
    if place.is_empty():
        raise InputError("The frame has no rows.")
    runs = pl.DataFrame([place, *(_text(frames, name) for name in keys)]).to_struct().rle().struct.unnest()
    owners, cuts = runs["value"].struct.unnest(), runs["len"].cum_sum().to_numpy()[:-1]
    for owner in owners.filter(owners.is_duplicated()).head(1).rows():
        raise InputError(
            f"The rows of the sequence {', '.join(owner[1:])} are not together. Sort the frame by "
            f"{' and '.join(keys)}, and then by time."
        )
    is_repeated = bool(keys) and owners[list(keys)].is_duplicated().any()  # Then the frame's number leads.
    names = [", ".join([str(frame + 1)] * is_repeated + own) for frame, *own in owners.rows()]
    found, group = dict(naming, trials=names if keys else []), None
    for name in naming["group"]:
        known = found.setdefault("groups", sorted(owners[name].unique()))
        group = owners[name].replace_strict(known, range(len(known)), default=-1).to_numpy()
        found["people"] = owners[name].to_list()
    columns = {name: np.split(values[name], cuts) for name in covariates}
    points = np.split(np.column_stack([values[name] for name in features]), cuts)
    return points, features, {"columns": columns, "group": group, "naming": found}
