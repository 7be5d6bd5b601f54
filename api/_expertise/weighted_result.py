"""From the folds of a weighted study to its findings."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gazezoo._evaluation import measures
from gazezoo._evaluation.auc import auc_gain
from gazezoo._evaluation.shortcuts import shortcuts
from gazezoo._evaluation.uncertainty import p_better
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import FinishedWork, OutOfFold
from gazezoo._expertise.design import FoldPlan
from gazezoo._expertise.distributions import shuffled_tests
from gazezoo._expertise.result import Findings, collect

ALL = "all"


def collect_weighted(cohort: Cohort, design: FoldPlan, finished: FinishedWork) -> Findings:
    """A row's predictions are averaged over the folds that tested it.

    Rows that none tested are not scored.
    """
    splits = [split for repeat in design.repeats for split in repeat]
    folds = [
        finished.folds[f"{r} {n}"] for r, repeat in enumerate(design.repeats) for n in range(len(repeat))
    ]
    times = np.bincount(np.concatenate([test for _, test in splits]), minlength=len(cohort.labels))
    tested, names = np.flatnonzero(times), cohort.source_names
    labels, units = cohort.labels[tested], np.unique(design.units[tested], return_inverse=True)[1]

    def pooled(part: str) -> np.ndarray:
        total = np.zeros((*folds[0][part].shape[:-2], len(times), len(cohort.classes)))
        for fold, (_, test) in zip(folds, splits, strict=True):
            total[..., test, :] += fold[part]
        return np.asarray(total[..., tested, :] / times[tested, None])

    headline, several = pooled("headline"), len(names) > 1
    alone = pooled("alone") if several else headline[None]
    cells = dict(zip(names, alone, strict=True)) | ({ALL: headline} if several else {})
    found = collect(
        cohort,
        OutOfFold(headline[None], np.array(list(cells.values()))[:, None], pooled("baselines")[:, None]),
        [(name, "gaussian") for name in cells],
        np.array(finished.statistics),
        shuffled_tests(cohort, design),
        tested=tested,
        units=units,
    )
    weights, without = np.array([fold["weights"] for fold in folds]), pooled("without") if several else None
    rows = [
        (name, own.mean(), own.min(), own.max(), measures.auc(labels, alone[at]))
        + ((None,) * 3 if without is None else auc_gain(labels, headline, without[at], units))
        for at, (name, own) in enumerate(zip(names, weights.T, strict=True))
    ]
    numbers = "weight", "weight_min", "weight_max", "auc_alone", "auc_loss", "auc_loss_low", "auc_loss_high"
    whole = [(fold["headline"], cohort.labels[test]) for fold, (_, test) in zip(folds, splits, strict=True)]
    summary: dict[str, Any] = {
        "n_folds": len(design.repeats[0]),
        "n_candidates": 1,
        "n_untested_rows": len(times) - len(tested),
        "auc_by_fold": [measures.auc(own, p) if len(set(own)) == p.shape[1] else None for p, own in whole],
        "source_weights": dict(zip(names, weights.mean(0).tolist(), strict=True)),
        "sources_left_out": cohort.unavailable,
        "own_features": list(cohort.tables),
        "shuffled": design.shuffler.how,
        "shortcuts": {}
        if cohort.trials is None
        else shortcuts(cohort.trials, cohort.labels, splits, design.seed),
    }
    if cohort.covariates is not None:
        plain, both = pooled("adjusted")
        logs = [np.log(p[np.arange(len(labels)), labels].clip(min=1e-300)) for p in (both, plain)]
        summary["adjusted"] = {
            "covariates": cohort.covariates.columns,
            "auc_covariates": measures.auc(labels, plain),
            "auc_both": measures.auc(labels, both),
            **dict(
                zip(
                    ("auc_gain", "auc_gain_low", "auc_gain_high"),
                    auc_gain(labels, both, plain, units),
                    strict=True,
                )
            ),
            "log_loss_covariates": float(-logs[1].mean()),
            "log_loss_both": float(-logs[0].mean()),
            "p_scanpaths_add": p_better(logs[0] - logs[1], units, design.seed),
        }
    table = pl.DataFrame(rows, {"source": pl.String, **dict.fromkeys(numbers, pl.Float64)}, orient="row")
    return replace(
        found,
        summary=found.summary | summary,
        sources=table.sort("weight", descending=True, maintain_order=True),
    )
