"""Each participant's recording, judged against the others' before anything is fitted."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from jaxtyping import Bool, Float

from gazezoo.features._read.account import counted, listed
from gazezoo.features._read.formats.gaze_table import USUAL_MARKS
from gazezoo.models import GazezooWarning, InputError

Values = Float[np.ndarray, " _people"]
_SPANS_BEYOND, _FEWEST_PEOPLE, _FEWEST_FIXATIONS, _MOST_BAD = 0.5, 5, 5, 0.1
_PERSON, _PLACE = "participant", pl.struct("x", "y")


def far_outside(known: Values, new: Values, is_scale: bool, least: float = 0) -> Bool[np.ndarray, " _people"]:
    """Return which values lie beyond the `known` ones by half their range, and by at least `least`.

    A scale, such as a duration, is also far outside at under half the smallest.
    """
    margin = max(_SPANS_BEYOND * np.ptp(known), least)
    lowest = max(known.min() - margin, known.min() / 2) if is_scale else known.min() - margin
    return np.asarray((new < lowest) | (new > known.max() + margin))


def is_lost(fixations: pl.DataFrame) -> pl.Series:
    """Return which fixations lie at a tracker's code for a lost position, such as (0, 0).

    A code counts if it repeats, where positions otherwise hardly do. So the cells of a grid are left alone.
    """
    if "x" not in fixations:
        return pl.repeat(False, len(fixations), eager=True)
    is_mark = (pl.col("x") == pl.col("y")) & pl.col("x").cast(pl.Float64).is_in(USUAL_MARKS)
    marked = fixations.select((is_mark & _PLACE.is_duplicated()).fill_null(False)).to_series()
    if not marked.any():
        return marked
    others = fixations.filter(~marked).drop_nulls(["x", "y"]).group_by(_PERSON)
    # The commonest place may be where every trial begins.
    second = _PLACE.unique_counts().sort(descending=True).slice(1, 1).max().fill_null(1)
    repeats = others.agg(share=(second - 1) / pl.len(), size=pl.len())
    return marked & bool(repeats["size"].sum() >= 20 and np.median(repeats["share"].to_numpy()) < 0.03)


def without_lost(fixations: pl.DataFrame) -> pl.DataFrame:
    """Return the fixations but those, with a warning."""
    if len(lost := fixations.filter(marked := is_lost(fixations))):
        people = listed(lost[_PERSON].unique().sort())
        why = f"({lost['x'][0]:g}, {lost['y'][0]:g}) is a tracker's code for a lost position"
        message = f"Left out {counted(len(lost), 'fixation')} of participant {people}, since {why}."
        warnings.warn(message, GazezooWarning, stacklevel=4)
    return fixations.filter(~marked) if len(lost) else fixations


def _of_places(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each person's stuck and off-screen shares, offsets and spreads.

    The screen is taken to reach a quarter beyond where most people look. An offset is the median, over
    stimuli, of how far a person's mean position lies from the typical one on that stimulus.
    """
    rows, shown = rows.drop_nulls(["x", "y"]), pl.col("stimulus") if "stimulus" in rows else pl.lit(0)
    beyond, offsets = [], {}
    for axis in "xy":
        ends = rows.group_by(_PERSON).agg(low=pl.quantile(axis, 0.01), high=pl.quantile(axis, 0.99))
        low, high = ends.select(pl.quantile("low", 0.25), pl.quantile("high", 0.75)).fill_null(0).row(0)
        beyond.append(~pl.col(axis).is_between(low - (high - low) / 4, high + (high - low) / 4))
        offsets[f"offset_{axis}"] = pl.col(axis) - pl.median(axis).over("on")
    means = rows.with_columns(on=shown).group_by(_PERSON, "on").agg(pl.mean("x", "y"))
    means = means.with_columns(pl.when(pl.len().over("on") >= 3).then("on"))  # Rare stimuli count as one.
    steps = [pl.col(axis).cast(pl.Float64).diff() ** 2 for axis in "xy"]
    own = rows.group_by(_PERSON).agg(
        share_stuck=(_PLACE.unique_counts().max() - 1) / pl.len(),
        share_offscreen=pl.any_horizontal(beyond).mean(),
        median_amplitude=(steps[0] + steps[1]).sqrt().median(),
        **{f"spread_{axis}": pl.std(axis) for axis in "xy"},
    )
    each = means.select(_PERSON, **offsets).group_by(_PERSON)
    scatter = pl.all().std().fill_null(0) / pl.len().sqrt()
    return own.join(each.agg(pl.all().median(), scatter.name.suffix("_se")), _PERSON)


def _usual(values: Values) -> Values:
    """Return the values within Tukey's outer fences, so that one spoiled person does not hide another."""
    low, high = np.nanquantile(values, [0.25, 0.75])
    return np.asarray(values[(values >= low - 3 * (high - low)) & (values <= high + 3 * (high - low))])


def _reasons(table: pl.DataFrame) -> Iterator[tuple[str, Bool[np.ndarray, " _people"]]]:
    """Yield each reason for doubt, with whom it holds for. A few people say too little of what is usual."""
    known = {c.name: c.to_numpy() * 1.0 for c in table.drop(_PERSON) if c.count() >= _FEWEST_PEOPLE}
    yield "lost positions", table["share_lost"].to_numpy() > _MOST_BAD
    for name, values in known.items():
        usual, typical, (kind, what) = _usual(values), np.nanmedian(values), name.split("_")[:2]
        if what in ("stuck", "offscreen"):
            is_common = values * known["n_fixations"] >= _FEWEST_FIXATIONS
            yield f"{what} positions", is_common & (values > _MOST_BAD + 3 * typical)
        elif what == "fixations":
            yield "too few fixations", values < min(np.exp(_usual(np.log1p(values)).min()) / 2, typical / 4)
        elif kind == "median":
            yield f"{what} far outside the others'", far_outside(usual, values, True, typical)
        elif name in ("offset_x", "offset_y"):
            # A fault of calibration is large beside the spread of looking, and is there on every stimulus.
            is_far = far_outside(usual, values, False, np.nanmedian(known.get(f"spread_{what}", np.inf)) / 2)
            yield f"{what} far outside the others'", is_far & (np.abs(values) > 4 * known[f"{name}_se"])


def judge_recordings(fixations: pl.DataFrame) -> pl.DataFrame:
    """Return each participant's amount of data, bad positions and offset, and any `caution`."""
    rows = fixations.with_columns(_lost=is_lost(fixations))
    table = rows.group_by(_PERSON).agg(
        n_trials=pl.struct(_PERSON, "^(trial|stimulus)$").n_unique(),
        n_fixations=(~pl.col("_lost")).sum(),
        share_lost=pl.mean("_lost"),
        **({"median_duration_ms": pl.median("duration_ms")} if "duration_ms" in rows else {}),
    )
    table = table.join(_of_places(rows.filter(~pl.col("_lost"))), _PERSON, "left") if "x" in rows else table
    each = [pl.when(pl.Series(has)).then(pl.lit(reason)) for reason, has in _reasons(table)]
    caution = pl.concat_str(each, separator="; ", ignore_nulls=True).replace("", None)
    return table.with_columns(pl.selectors.float().round(4), caution=caution).sort(_PERSON)


def screen(
    tables: dict[str, pl.DataFrame], exclude: str | Sequence[str] | None = None, judge: bool = True
) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """Return the "fixations" and "words" less lost positions and excluded people, and each one's quality.

    With `judge`, it warns of anyone doubtful who is not excluded.
    """
    people = pl.concat(table.select(_PERSON) for table in tables.values()).unique().sort(_PERSON)
    given = exclude.split(",") if isinstance(exclude, str) else np.ravel([] if exclude is None else exclude)
    names = [name for one in given if (name := str(one).strip())]
    if unknown := [name for name in names if name not in people[_PERSON]]:
        raise InputError(
            f"There is no participant {listed(map(repr, unknown))} to exclude, only "
            f"{listed(people[_PERSON], 12)}. Identifiers are text, so 007 is not 7."
        )
    kept = {kind: x.filter(~pl.col(_PERSON).is_in(names)) if names else x for kind, x in tables.items()}
    if "fixations" in tables:
        people = people.join(judge_recordings(tables["fixations"]), _PERSON, "left", maintain_order="left")
        kept["fixations"] = without_lost(kept["fixations"])
    if names and any(table.is_empty() for table in kept.values()):
        raise InputError("Every participant is excluded, so nothing is left to study.")
    left = pl.concat(table[_PERSON] for table in kept.values()).unique().to_list()
    people = people.with_columns(excluded=~pl.col(_PERSON).is_in(left))
    if judge and (said := describe_doubts(people.filter(excluded=False))):
        warnings.warn(f"{said} To leave people out, give --exclude ID,ID.", GazezooWarning, stacklevel=3)
    return kept, people


def describe_doubts(quality: pl.DataFrame | None) -> str:
    """Return a sentence on the doubtful people, or nothing."""
    if quality is None or "caution" not in quality:
        return ""
    doubtful = quality.select(_PERSON, "caution").drop_nulls()
    each = listed((f"participant {name} ({why})" for name, why in doubtful.rows()), 20)
    return each and f"Check the recording of {each}."
