"""The files of an expertise run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.result import Findings
from gazezoo._run_folder import write_summary
from gazezoo.features._write import write_table


def write_run(
    out: Path,
    overall: ExpertiseResult,
    conditions: Mapping[str, Findings],
    extra: Mapping[str, Any],
    settings: Mapping[str, Any],
    seed: int,
) -> None:
    """Each table of the classifier has a twin, ending in `_by_condition`, where there are conditions."""
    (out / "sources.csv").unlink(missing_ok=True)
    write_table(overall.features, out / "features.csv")
    write_table(overall.differences, out / "differences.csv")
    by_condition = {name: _tables(findings) for name, findings in conditions.items()}
    for stem, table in _tables(overall).items():
        write_table(table, out / f"{stem}.csv")
        parts = [
            tables[stem].select(pl.lit(name).alias("condition"), pl.all())
            for name, tables in by_condition.items()
        ]
        if parts:
            write_table(pl.concat(parts, how="diagonal_relaxed"), out / f"{stem}_by_condition.csv")
        else:
            (out / f"{stem}_by_condition.csv").unlink(missing_ok=True)
    results = {
        **_results(overall),
        **extra,
        "conditions": {n: _results(one) for n, one in conditions.items()},
    }
    write_summary(out, "expertise", settings, seed, results)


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
