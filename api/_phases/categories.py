"""Areas of interest, or the categories of bare arrays: which states look at them, and which topics follow."""

import numpy as np
import polars as pl

from gazezoo._console import as_table
from gazezoo._fit.draws import sums_by
from gazezoo._fit.kinds import gaze_family
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import chances, how_many
from gazezoo._fit.tables import ratio, row_shares
from gazezoo.models import Categorical

_MOST_NAMED, _ENOUGH, _LEAST = 4, 0.8, 0.05
_TOP_WORDS, _SHOWN = 5, 8


def category_names(fit: FitResult) -> tuple[str, ...]:
    """Empty for any other fit."""
    if fit._tables.areas is not None:
        return fit._tables.areas.names
    family = gaze_family(fit.model)
    if isinstance(family, Categorical) and fit._tables.features:
        return tuple(map(str, range(family.num_categories)))
    return ()


def state_areas(fit: FitResult) -> pl.DataFrame:
    """A row for each state and each area that it has steps in, commonest first."""
    names = pl.Series(category_names(fit), dtype=pl.String)
    rows = np.flatnonzero(fit._tables.has_gaze & bool(len(names)))
    area = fit._tables.gaze[rows, :1].ravel().astype(int)
    counts = sums_by(area, chances(fit, "state")[rows], len(names)).T if len(rows) else np.zeros((0, 0))
    state, number = np.nonzero(counts)
    table = pl.DataFrame({"state": state + 1, "area": names[number], "n_steps": counts[state, number]})
    table = table.with_columns(share=row_shares(counts)[state, number])
    return table.sort("state", -pl.col("n_steps"), maintain_order=True)


def main_areas(fit: FitResult) -> list[str]:
    """For each state, the few areas that hold most of its steps, as "eyes 60%, mouth 31%"."""
    table, before = state_areas(fit), pl.col("share").cum_sum() - pl.col("share")
    named = ((before < _ENOUGH) & (pl.col("share") >= _LEAST)) | (pl.int_range(pl.len()) == 0)
    each = (table.filter(state=at + 1).filter(named)[:_MOST_NAMED] for at in range(how_many(fit, "state")))
    return [", ".join(f"{area} {share:.0%}" for area, share in own["area", "share"].rows()) for own in each]


def describe_outside(fit: FitResult) -> str | None:
    if (outside := fit.summary.get("n_outside_areas")) is None:
        return None
    total = int(fit._tables.has_gaze.sum())
    if not outside:
        return "Every fixation lies in an area."
    return (
        f'{outside:,} of {total:,} fixations ({outside / total:.1%}) lie in no area, and count as "outside".'
    )


def area_topics(fit: FitResult) -> pl.DataFrame:
    """Return the pairs that occur, with those that say most about the words first."""
    names, counts = np.zeros(0, str), np.zeros((0, 0))
    if "area" in fit.words:
        names, area = np.unique(fit.words["area"].fill_null("").to_numpy(), return_inverse=True)
        counts = sums_by(area, chances(fit, "topic"), len(names)) * (names != "")[:, None]
    pairs, shares = np.nonzero(counts), row_shares(counts)
    numbers = {"n_words": counts, "share": shares, "lift": ratio(shares, row_shares(counts.sum(0)))}
    table = pl.DataFrame({"area": pl.Series(names[pairs[0]].tolist(), dtype=pl.String)})
    table = table.with_columns(topic=pairs[1] + 1, **{name: x[pairs] for name, x in numbers.items()})
    top = fit.topics.group_by("topic").agg(top_words=pl.col("word").head(_TOP_WORDS).str.join(" "))
    return table.join(top, on="topic").sort(-pl.col("n_words") * pl.col("lift").log(), "area", "topic")


def describe_area_topics(table: pl.DataFrame) -> str:
    best = table.filter(pl.col("lift") > 1).unique("area", keep="first", maintain_order=True)[:_SHOWN]
    rows = [(x["area"][:18], x["topic"], f"{x['lift']:.1f}", x["top_words"]) for x in best.to_dicts()]
    heads = "Area looked at", "Topic", "Times as common", "Top words"
    return as_table([heads, *rows], left=(0, 3)) if rows else ""
