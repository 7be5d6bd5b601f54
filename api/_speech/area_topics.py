"""Which topics go with which areas, in a fit with a gaze lead."""

import polars as pl

from gazezoo._fit.result import FitResult

_TOP_WORDS = 5


def area_topics(fit: FitResult) -> pl.DataFrame:
    """The pairs that occur, with those that say most about the words first."""
    looked = pl.col("area") if "area" in fit.words else pl.lit(None, pl.String)
    words, size = fit.words.select(looked.alias("area"), "topic").drop_nulls(), pl.col("n_words")
    top = fit.topics.group_by("topic").agg(top_words=pl.col("word").head(_TOP_WORDS).str.join(" "))
    table = (
        words.group_by("area", "topic")
        .agg(n_words=pl.len().cast(pl.Int64))
        .with_columns(share=size / size.sum().over("area"))
        .with_columns(lift=pl.col("share") * size.sum() / size.sum().over("topic"))
    )
    return table.join(top, on="topic").sort(-size * pl.col("lift").log(), "area", "topic")
