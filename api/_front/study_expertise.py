"""From fixations and labels to a verdict."""

import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from gazezoo._checkpoints import Checkpoints, checkpointing, inherited_settings
from gazezoo._expertise import measures
from gazezoo._expertise.cohort import Cohort, describe_left_out, gather, label_by_participant, no_such_column
from gazezoo._expertise.cross_validate import (
    DISTRIBUTIONS,
    Ledger,
    amount_of_work,
    cross_validate,
    stream,
)
from gazezoo._expertise.distributions import distribution_tests
from gazezoo._expertise.protocol import Protocol
from gazezoo._expertise.result import Findings, collect
from gazezoo._expertise.settings import Settings, resolve_settings
from gazezoo._front.expertise_study import ExpertiseStudy
from gazezoo.features._read import read_fixations, read_labels
from gazezoo.features._scanpath_events import (
    BUILT_IN,
    MAX_PAUSE_MS,
    EventSource,
    resolve_sources,
    with_gaze_shifts,
)
from gazezoo.inference._code_memory import make_room_to_compile
from gazezoo.models._checks import require_count
from gazezoo.models._errors import GazezooWarning, InputError

_SMALL_CLASS = 5


def study_expertise(
    fixations: Any,
    labels: Any,
    *,
    label: str = "label",
    sources: Sequence[str | EventSource] = tuple(BUILT_IN),
    protocol: str = "nested",
    method: str | None = None,
    search: str | None = None,
    combine: str | None = None,
    permutations: int | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    batch_size: int | None = None,
    by: str | None = None,
    max_pause_ms: float = MAX_PAUSE_MS,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> ExpertiseStudy:
    """Find out whether the way people move their eyes tells their groups apart.

    Parameters
    ----------
    fixations, labels
        Tables, or anything else that `read_fixations` and `read_labels` take.
    label
        The column of `labels` that holds each participant's group.
    sources
        Each is "amplitude", "direction", "duration", a numeric column of the fixations, or an `EventSource`.
    protocol
        "nested", or "paper" for that of Boccignone et al. (2014).
    method
        "gibbs" (the default), "mrvm1" (the default of the paper protocol) or "mrvm2".
    search
        What the inner loop compares: "small", "medium" (the default with mRVM1), "full" or "learned".
        In the paper protocol, whether its grid is read as "gamma" or as "width".
    combine
        "average" weighs the candidates by their held-out likelihood. "best" picks one.
    permutations, folds, repeats
        By default 99, 10 and 1. In the paper protocol, 0 permutations and 5 repeats.
    batch_size
        How many fits run side by side on each device: by default 256 on a GPU, and 1 on a CPU, where
        a batch would only wait for its slowest.
    by
        A column of the fixations or the labels. The study is then also run for each of its values.
    max_pause_ms
        Fixations further apart in time than this are not joined by a gaze shift.
    checkpoint
        A folder in which to save the work as it goes. If it holds this study already, unfinished or
        with fewer permutations, the work goes on from there and gives the same result.
    progress
        Called with the work done so far, and the work in all.
    """
    choices: dict[str, Any] = {
        "protocol": protocol,
        "method": method,
        "search": search,
        "combine": combine,
        "permutations": permutations,
        "folds": folds,
        "repeats": repeats,
        "batch_size": batch_size,
    }
    settings = resolve_settings(**choices)
    inherited = inherited_settings(checkpoint, "expertise")["expertise"]
    settings = replace(
        settings, **{name: old for name, old in inherited.items() if choices.get(name) is None}
    )
    seed = require_count("seed", 0 if seed is None else seed, 0)
    if not max_pause_ms >= 0:
        raise InputError(f"max_pause_ms must be 0 or more, not {max_pause_ms}.")
    table, label_table = read_fixations(fixations), read_labels(labels)
    groups, chosen = label_by_participant(label_table, label), resolve_sources(sources, table)
    scanpaths = with_gaze_shifts(_with_conditions(table, label_table, by), max_pause_ms, by)
    cohort = gather(scanpaths, groups, chosen)
    _warn_of_limits(cohort, scanpaths, max_pause_ms, folds)
    parts, skipped = _split_by_condition(scanpaths, by, cohort) if by is not None else ({}, {})

    cohorts = [cohort, *parts.values()]
    inputs = {"label": label, "sources": [one.name for one in chosen], "by": by, "max_pause_ms": max_pause_ms}
    identity = {**asdict(settings), **inputs, "seed": seed, "data": _fingerprint(cohorts)}
    del identity["permutations"]
    with checkpointing(checkpoint, "expertise", identity) as checkpoints:
        (overall, *others), work = _evaluate(cohorts, settings, seed, checkpoints, progress)
    overall.summary["n_pauses"] = int(scanpaths["after_pause"].sum())
    adjusted = measures.holm(np.array([one.summary["p_permutation"] for one in others], float))
    for findings, p in zip(others, adjusted, strict=True):
        findings.summary["p_holm"] = float(p) if settings.permutations else None
    return ExpertiseStudy(
        **vars(overall),
        conditions=dict(zip(parts, others, strict=True)),
        skipped_conditions=skipped,
        _settings=settings,
        settings=asdict(settings) | inputs,
        seed=seed,
        _identity=identity,
        _progress=work,
        _cohort=cohort,
        _scanpaths=scanpaths.filter(pl.col("participant").is_in(cohort.participants)),
    )


def _fingerprint(cohorts: list[Cohort]) -> str:
    digest = hashlib.sha256()
    for cohort in cohorts:
        digest.update(repr((cohort.participants, cohort.classes, cohort.labels.tolist())).encode())
        for events in cohort.events:
            digest.update(repr((events.source.num_bins, events.source.circular)).encode())
            digest.update(events.values.astype("<f4").tobytes() + events.observers.astype("<i4").tobytes())
    return digest.hexdigest()


def _evaluate(
    cohorts: list[Cohort],
    settings: Settings,
    seed: int,
    checkpoints: Checkpoints,
    progress: Callable[[int, int], None] | None,
) -> tuple[list[Findings], dict[str, Any]]:
    """Each cohort's findings, and the record of the work from which a longer study could go on."""
    protocols = [Protocol(settings, cohort.events, np.bincount(cohort.labels)) for cohort in cohorts]
    done, total = 0, sum(map(amount_of_work, protocols))
    saved = checkpoints.earlier()
    ledgers = [Ledger() for _ in cohorts] if saved is None else [Ledger(**one) for one in saved["ledgers"]]
    if (shuffles := len(ledgers[0].statistics) - 1) > settings.permutations:
        raise InputError(
            f"The run in {checkpoints.folder} already has {shuffles} permutations. Ask for at least as many."
        )

    def record() -> dict[str, Any]:
        return {"done": sum(len(one.statistics) for one in ledgers), "ledgers": list(map(asdict, ledgers))}

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        checkpoints.offer(record)
        if progress is not None:
            progress(done, total)

    findings = []
    for cohort, protocol, ledger in zip(cohorts, protocols, ledgers, strict=True):
        make_room_to_compile()
        found, statistics = cross_validate(protocol, cohort.labels, seed, advance, ledger)
        distributions = distribution_tests(stream(seed, DISTRIBUTIONS), cohort)
        findings.append(collect(cohort, protocol, found, statistics, distributions))
    checkpoints.offer(record)
    return findings, record()


def _with_conditions(fixations: pl.DataFrame, labels: pl.DataFrame, by: str | None) -> pl.DataFrame:
    """Bring the column `by` over from the labels, if only they have it."""
    if by is None or by in fixations.columns:
        return fixations
    if by not in labels.columns:
        columns = list(dict.fromkeys([*fixations.columns, *labels.columns]))
        raise no_such_column("--by", by, "the fixations or the labels", columns)
    keys = [name for name in ("participant", "trial") if name in labels.columns and name in fixations.columns]
    conditions = labels.select(*keys, by).unique()
    if conditions.select(keys).is_duplicated().any():
        raise InputError(f"The labels give more than one {by!r} for the same {' and '.join(keys)}.")
    return fixations.join(conditions, on=keys, how="left", maintain_order="left")


def _split_by_condition(
    scanpaths: pl.DataFrame, by: str, whole: Cohort
) -> tuple[dict[str, Cohort], dict[str, str]]:
    groups: dict[str, str | None] = dict(
        zip(whole.participants, (whole.classes[c] for c in whole.labels), strict=True)
    )
    scanpaths = scanpaths.filter(pl.col("participant").is_in(whole.participants))
    if blank := scanpaths[by].null_count():
        _warn(f"{blank} fixations have no {by!r}. They count only in the overall result.")
    parts, skipped = {}, {}
    for (value,), part in sorted(scanpaths.drop_nulls(by).partition_by(by, as_dict=True).items()):
        try:
            parts[str(value)] = gather(part, groups, [events.source for events in whole.events])
        except InputError as error:
            skipped[str(value)] = str(error)
    if not parts:
        reason = next((f" For {name}: {why}" for name, why in skipped.items()), "")
        raise InputError(
            f"No value of {by!r} has enough people in each class for a study of its own.{reason}"
        )
    for name, cohort in parts.items():
        if cohort.left_out:
            _warn(f"Left out where {by} is {name}: {describe_left_out(cohort.left_out)}.")
    for name, reason in skipped.items():
        _warn(f"No study where {by} is {name}. {reason}")
    return parts, skipped


def _warn_of_limits(cohort: Cohort, scanpaths: pl.DataFrame, max_pause_ms: float, folds: int | None) -> None:
    if cohort.left_out:
        _warn(f"Left out: {describe_left_out(cohort.left_out)}.")
    counts = np.bincount(cohort.labels)
    if counts.min() < _SMALL_CLASS:
        name = cohort.classes[counts.argmin()]
        _warn(f"The class {name!r} has only {counts.min()} members, so every figure is very uncertain.")
    if folds is not None and folds > counts.min():
        _warn(f"Every fold needs a member of each class, so there are {counts.min()} folds, not {folds}.")
    gaps = int(scanpaths["after_pause"].sum())
    if gaps > 0.1 * len(scanpaths):
        _warn(
            f"{gaps} of {len(scanpaths)} fixations start over {max_pause_ms:g} ms after the last ended, "
            "or before it began, so no gaze shift leads to them. Check that onsets and durations are in "
            "milliseconds and that trials are marked, or allow longer pauses."
        )


def _warn(message: str) -> None:
    warnings.warn(message, GazezooWarning, stacklevel=4)
