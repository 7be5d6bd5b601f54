"""The findings of a study with weighted sources, which also say what each source and any covariates add."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._evaluation import measures
from gazezoo._evaluation.auc import auc_gain
from gazezoo._evaluation.plan import FoldPlan
from gazezoo._evaluation.shortcuts import shortcuts
from gazezoo._evaluation.uncertainty import p_better
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.result import Findings, collect

_NUMBERS = "weight", "weight_min", "weight_max", "auc_alone", "auc_loss", "auc_loss_low", "auc_loss_high"


def collect_weighted(
    cohort: Cohort, plan: FoldPlan, folds: Sequence[Mapping[str, np.ndarray]], statistics: Sequence[float]
) -> Findings:
    """Return the findings, from the predictions of the plan's folds and the statistic of each run.

    A row's predictions are averaged over the folds that tested it. Rows that none tested are not scored.
    """
    (tested, units), names = plan.tested(), cohort.source_names
    labels, weights = cohort.labels[tested], np.array([fold["weights"] for fold in folds])
    tests = [fold.test for fold in plan.folds.values()]

    def mean(part: str) -> np.ndarray:
        total = np.zeros((*folds[0][part].shape[:-2], len(cohort.labels), len(cohort.classes)))
        for fold, test in zip(folds, tests, strict=True):
            total[..., test, :] += fold[part]
        return np.asarray(total[..., tested, :] / np.bincount(np.concatenate(tests))[tested, None])

    headline, several = mean("headline"), len(names) > 1
    alone = dict(zip(names, mean("alone") if several else [headline], strict=True))
    cells = {
        (name, "gaussian"): p[None] for name, p in (alone | ({"all": headline} if several else {})).items()
    }
    found = collect(cohort, plan, headline, mean("baselines"), cells, statistics)
    rows = [
        (name, own.mean(), own.min(), own.max(), measures.auc(labels, alone[name]))
        + (auc_gain(labels, headline, mean("without")[at], units) if several else (None,) * 3)
        for at, (name, own) in enumerate(zip(names, weights.T, strict=True))
    ]
    whole = [(cohort.labels[test], fold["headline"]) for fold, test in zip(folds, tests, strict=True)]
    found.summary.update(
        n_untested_rows=len(cohort.labels) - len(tested),
        auc_by_fold=[measures.auc(own, p) if len(set(own)) == p.shape[1] else None for own, p in whole],
        source_weights=dict(zip(names, weights.mean(0).tolist(), strict=True)),
        sources_left_out=cohort.unavailable,
        own_features=list(cohort.tables),
        shuffled=plan.shuffler and plan.shuffler.how,
        shortcuts={} if cohort.trials is None else shortcuts(cohort.trials, plan),
    )
    if cohort.covariates is not None:
        added = _beyond_covariates(labels, mean("adjusted"), units, plan.seed)
        found.summary["adjusted"] = {"covariates": cohort.covariates.columns, **added}
    table = pl.DataFrame(rows, {"source": pl.String, **dict.fromkeys(_NUMBERS, pl.Float64)}, orient="row")
    return replace(found, sources=table.sort("weight", descending=True, maintain_order=True))


def _beyond_covariates(
    labels: Int[np.ndarray, " rows"],
    adjusted: Float[np.ndarray, "2 rows classes"],
    units: Int[np.ndarray, " rows"],
    seed: int,
) -> dict[str, Any]:
    """Return what the scanpaths add. `adjusted` has the predictions from the covariates, and from both."""
    plain, both = adjusted
    gain, low, high = auc_gain(labels, both, plain, units)
    logs = np.log(adjusted[:, np.arange(len(labels)), labels].clip(min=1e-300))
    return {
        "auc_covariates": measures.auc(labels, plain),
        "auc_both": measures.auc(labels, both),
        "auc_gain": gain,
        "auc_gain_low": low,
        "auc_gain_high": high,
        "log_loss_covariates": measures.log_loss(labels, plain),
        "log_loss_both": measures.log_loss(labels, both),
        "p_scanpaths_add": p_better(logs[1] - logs[0], units, seed),
    }
