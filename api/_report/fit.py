"""The short report of any fit."""

import polars as pl

from gazezoo._fit import text
from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.kinds import noun_of, pooled_kinds
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import label_kinds
from gazezoo._fit.trust import judge
from gazezoo._report import methods
from gazezoo._report.figures import FigureFiles
from gazezoo._report.numbering import Numbering
from gazezoo._report.page import render

_MOST_ROWS, _FEW_ROWS = 200, 12


def fit_report(fit: FitResult, estimates: pl.DataFrame, files: FigureFiles | None = None) -> str:
    people = Numbering.of(fit)
    if "group" in estimates and fit._tables.group_by == "participant":
        estimates = estimates.with_columns(pl.col("group").replace(people.numbers))
    overview, tables = text.overview(fit, estimates), {}
    for table in estimates.partition_by("parameter", maintain_order=True):
        shown = table.select(column for column in table[:, 1:] if column.count())
        tables[table["parameter"][0]] = shown.head(_MOST_ROWS), len(table)
    levels = fit.model.levels()
    in_time = [
        kind for kind in pooled_kinds(fit.model) if not is_mixture(fit.model.streams[levels[kind].stream])
    ]
    return render(
        "fit.html",
        people,
        files,
        fit=fit,
        methods=methods.of_fit(fit),
        summary=fit.summary,
        model=type(fit.model).__name__,
        finding=text.finding(fit),
        trust=judge(fit),
        overview=overview,
        kinds=label_kinds(fit),
        in_time={kind: noun_of(fit.model, kind) for kind in in_time},
        tables=tables,
        few_rows=_FEW_ROWS,
    )
