"""Any fit in a few lines."""

import textwrap
from collections.abc import Sequence

import numpy as np
import polars as pl

from gazezoo._fit.kinds import noun_of, topic_kinds
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many, label_kinds
from gazezoo._fit.tables import rows_of
from gazezoo._fit.trust import judge
from gazezoo._fit.wording import listed
from gazezoo.features._read.account import counted
from gazezoo.models._part import Part

_SHOWN, _WIDTH = 8, 100


def finding(fit: FitResult) -> str:
    """What the reported draw has, which other draws may not."""
    summary, sizes = fit.summary, {noun_of(fit.model, kind): how_many(fit, kind) for kind in label_kinds(fit)}
    sizes |= {"phase": fit.steps["phase"].n_unique()} if "phase" in sizes else {}
    found = [counted(size, noun) for noun, size in sizes.items() if size] or ["1 phase"]
    data = f"{counted(summary['n_trials'], 'sequence')} with {counted(summary['n_steps'], 'step')}"
    return f"{data}, labelled with {listed(found)}."


def _place(stream: Part, estimates: pl.DataFrame) -> str:
    """Return the parameter that best says where one of this stream's states, or a phase, lies."""
    return next(
        (name for name in ("mean", "loc", "rate") if stream.qualify(name) in estimates["parameter"]), ""
    )


def _first_few(items: Sequence[str]) -> str:
    return ", ".join([*items[:_SHOWN], "..."] if len(items) > _SHOWN else items)


def _gists(fit: FitResult, stream: Part, noun: str, estimates: pl.DataFrame) -> tuple[str, dict[int, str]]:
    """Return a heading, and for each label its top words or the place of this stream's values."""
    if getattr(stream, "observes_words", False):
        words = (
            rows_of(fit.topics, stream.name).group_by("topic").agg(pl.col("word").head(_SHOWN).str.join(" "))
        )
        return "Top words", dict(words.iter_rows())
    if not (place := _place(stream, estimates)) or noun not in estimates:
        return "", {}
    channel, rows = fit.data.channels[stream.name], estimates.filter(parameter=stream.qualify(place))
    names, digits = channel.names or ([stream.name] if noun == "phase" else []), 12 if channel.origin else 4
    each = rows.group_by(noun).agg("estimate").iter_rows()
    heading = place.title() + (f" of {_first_few(names)}" if names else "")
    return heading, {
        number: _first_few([f"{value:z.{digits}g}" for value in values]) for number, values in each
    }


def overview(fit: FitResult, estimates: pl.DataFrame) -> list[tuple[list[str], list[tuple[int, float, str]]]]:
    """Return the heads and rows of a table for each kind of label: each one's number, share and gist."""
    found, streams = [], fit.model.streams
    for kind in label_kinds(fit):
        level = fit.model.levels().get(kind)
        owners = [streams[level.stream]] if level else [one for one in streams.values() if not one.levels()]
        gists = [
            own for one in owners if (own := _gists(fit, one, level.noun if level else kind, estimates))[0]
        ]
        labels = (
            rows_of(fit.words, owners[0].name)["topic"] if kind in topic_kinds(fit.model) else fit.steps[kind]
        )
        numbers, counts = np.unique(labels.drop_nulls().to_numpy(), return_counts=True)
        rows = [
            (number, count / int(counts.sum()), "; ".join(own.get(number, "") for _, own in gists))
            for number, count in zip(numbers.tolist(), counts.tolist(), strict=True)
        ]
        noun = noun_of(fit.model, kind)
        found.append(
            ([noun.title() if " " not in noun else noun, "Share", "; ".join(head for head, _ in gists)], rows)
        )
    return found


def describe_fit(fit: FitResult, estimates: pl.DataFrame) -> str:
    sections, trust = [textwrap.wrap(f"{type(fit.model).__name__}: {finding(fit)}", _WIDTH)], judge(fit)
    for names, rows in overview(fit, estimates):
        lines = [f"{number:>{len(names[0])}}  {share:>5.0%}  {gist}" for number, share, gist in rows[:_SHOWN]]
        more = [f"  ... and {len(rows) - _SHOWN} more"] if len(rows) > _SHOWN else []
        sections.append([line.rstrip() for line in ("  ".join(names), *lines, *more)])
    parameters = ", ".join(estimates["parameter"].unique(maintain_order=True)) or "no parameters"
    sections.append(textwrap.wrap(f"fit.estimates has {parameters}.", _WIDTH))
    sections.append(textwrap.wrap(" ".join([trust.heading, *trust.reasons, *trust.advice]), _WIDTH))
    return "\n\n".join(map("\n".join, sections))
