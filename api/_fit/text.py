"""Any fit in a few lines."""

import textwrap
from collections.abc import Sequence

import numpy as np
import polars as pl

from gazezoo._fit.clusters import state_noun
from gazezoo._fit.result import FitResult
from gazezoo._fit.trust import judge
from gazezoo._fit.wording import listed
from gazezoo.features._read.account import counted

_SHOWN, _WIDTH = 8, 100


def finding(fit: FitResult) -> str:
    """What the reported draw has, which other draws may not."""
    summary = fit.summary
    sizes = {
        "phase": fit.steps["phase"].n_unique() * (summary["n_phases"] > 1),
        state_noun(fit.model): summary["n_states"],
        "topic": summary["n_topics"],
    }
    found = [counted(size, noun) for noun, size in sizes.items() if size] or ["1 phase"]
    data = f"{counted(summary['n_trials'], 'sequence')} with {counted(summary['n_steps'], 'step')}"
    return f"{data}, labelled with {listed(found)}."


def _place(estimates: pl.DataFrame) -> str:
    """The parameter that best says where a state lies."""
    return next((name for name in ("mean", "loc", "rate") if name in estimates["parameter"]), "")


def _first_few(items: Sequence[str]) -> str:
    return ", ".join([*items[:_SHOWN], "..."] if len(items) > _SHOWN else items)


def overview(fit: FitResult, estimates: pl.DataFrame) -> dict[str, list[tuple[int, float, str]]]:
    """By kind of label: each one's number, its share, and its mean or its top words."""
    means, digits = estimates.filter(parameter=_place(estimates)), 12 if fit.data.origin else 4

    def gist(kind: str, number: int) -> str:
        if kind == "topic":
            return " ".join(fit.topics.filter(topic=number)["word"].head(_SHOWN))
        values = means.filter(state=number)["estimate"].to_list() if kind == "state" and len(means) else []
        return _first_few([f"{value:z.{digits}g}" for value in values])

    found = {}
    for kind, table in (("phase", fit.steps), ("state", fit.steps), ("topic", fit.words)):
        if fit.summary[f"n_{kind}s"] > (kind == "phase"):
            numbers, counts = np.unique(table[kind].drop_nulls().to_numpy(), return_counts=True)
            found[kind] = [
                (number, share, gist(kind, number))
                for number, share in zip(numbers.tolist(), (counts / counts.sum()).tolist(), strict=True)
            ]
    return found


def heads(fit: FitResult, kind: str, estimates: pl.DataFrame) -> list[str]:
    gist = "Top words" if kind == "topic" else _place(estimates).title() if kind == "state" else ""
    if kind == "state" and gist and (names := fit.data.feature_names.get("gaze")):
        gist += f" of {_first_few(names)}"
    return [(state_noun(fit.model) if kind == "state" else kind).title(), "Share", gist]


def describe_fit(fit: FitResult, estimates: pl.DataFrame) -> str:
    sections, trust = [[f"{type(fit.model).__name__}: {finding(fit)}"]], judge(fit)
    for kind, rows in overview(fit, estimates).items():
        names = heads(fit, kind, estimates)
        lines = [f"{number:>{len(names[0])}}  {share:>5.0%}  {gist}" for number, share, gist in rows[:_SHOWN]]
        more = [f"  ... and {len(rows) - _SHOWN} more"] * (len(rows) > _SHOWN)
        sections.append([line.rstrip() for line in ("  ".join(names), *lines, *more)])
    parameters = ", ".join(estimates["parameter"].unique(maintain_order=True)) or "no parameters"
    sections.append(textwrap.wrap(f"fit.estimates has {parameters}.", _WIDTH))
    sections.append(textwrap.wrap(" ".join([trust.heading, *trust.reasons, *trust.advice]), _WIDTH))
    return "\n\n".join(map("\n".join, sections))
