"""Which topics go with which areas, in a fit with a gaze lead."""

import numpy as np
import polars as pl

from gazezoo._console import as_table
from gazezoo._fit.draws import sums_by
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import chances
from gazezoo._fit.tables import ratio, row_shares

_TOP_WORDS, _SHOWN = 5, 8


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
