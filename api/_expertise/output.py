"""The tables and the summary of an expertise run."""

from typing import Any

import polars as pl

from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.result import Findings


def tables_of_study(study: ExpertiseResult) -> dict[str, pl.DataFrame]:
    """Return the tables by name. With conditions, each of the classifier's has a twin, `*_by_condition`."""
    tables = _tables(study)
    by_condition = {name: _tables(findings) for name, findings in study.conditions.items()}
    for stem in list(tables) if by_condition else ():
        parts = [
            own[stem].select(pl.lit(name).alias("condition"), pl.all()) for name, own in by_condition.items()
        ]
        tables[f"{stem}_by_condition"] = pl.concat(parts, how="diagonal_relaxed")
    return tables | {"features": study.features, "differences": study.differences}


def summary_of(study: ExpertiseResult) -> dict[str, Any]:
    """Return the study's own keys of `summary.json`."""
    return {
        **_results(study),
        "verdict": study.verdict,
        "skipped_conditions": study.skipped_conditions,
        "conditions": {name: _results(one) for name, one in study.conditions.items()},
    }


def _tables(findings: Findings) -> dict[str, pl.DataFrame]:
    return ({} if findings.sources is None else {"sources": findings.sources}) | {
        "predictions": findings.predictions,
        "baselines": findings.baselines,
        "subsets": findings.subsets,
        "distributions": findings.distributions,
        "permutations": pl.DataFrame({findings.summary["permutation_statistic"]: findings.null_scores}),
    }


def _results(findings: Findings) -> dict[str, Any]:
    baselines = {row.pop("model"): row for row in findings.baselines.to_dicts()}
    return {**findings.summary, "baselines": baselines}
