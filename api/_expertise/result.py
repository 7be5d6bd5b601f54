"""What a study found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._evaluation import measures
from gazezoo._evaluation.auc import auc_interval
from gazezoo._evaluation.uncertainty import interval
from gazezoo._expertise.baselines import baseline_table
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import OutOfFold


@dataclass(frozen=True)
class Findings:
    """The results for one set of observers and fixations. Every prediction is out of fold."""

    summary: dict[str, Any]
    """The measures of `predictions`, the tests, and who was left out."""
    predictions: pl.DataFrame
    """participant (for trials also trial and stimulus), label, predicted (null for a tie), and
    p_<class> for each class.
    """
    baselines: pl.DataFrame
    subsets: pl.DataFrame
    """A row for each subset of sources and kernel family. Its best row is flattered by selection."""
    distributions: pl.DataFrame
    """KS and Kuiper tests of each source's pooled events."""
    null_scores: Float[np.ndarray, " permutations"] = field(repr=False)
    """The test statistic under each shuffle of the labels."""
    sources: pl.DataFrame | None = field(default=None, kw_only=True)
    """Each source's weight, its AUC alone, and the AUC that is lost without it.

    None unless they are weighted.
    """


def prediction_table(
    rows: pl.DataFrame, classes: list[str], probabilities: Float[np.ndarray, "observers classes"]
) -> pl.DataFrame:
    predicted = [
        classes[vote.argmax()] if vote.max() == 1 else None for vote in measures.votes(probabilities)
    ]
    columns = {f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)}
    return rows.hstack(pl.DataFrame({"predicted": pl.Series(predicted, dtype=pl.String), **columns}))


def collect(
    cohort: Cohort,
    found: OutOfFold,
    cells: list[tuple[str, str]],
    statistics: Float[np.ndarray, " runs"],
    distributions: pl.DataFrame,
    *,
    paper: bool = False,
    tested: Int[np.ndarray, " observers"] | None = None,
    units: Int[np.ndarray, " observers"] | None = None,
) -> Findings:
    """Repeats reuse the same people, so their probabilities are averaged and they add nothing to n.

    `cells` has the sources and the family of each. By default every row was tested, and is a unit of its own.
    """
    tested = np.arange(len(cohort.labels)) if tested is None else tested
    units = np.arange(len(tested)) if units is None else units
    labels, classes, names = cohort.labels[tested], cohort.classes, cohort.rows[tested]
    probabilities = found.headline.mean(0)
    confusion, counts = measures.confusion_matrix(labels, probabilities), np.bincount(labels)
    majority_rate = float(counts.max() / len(labels))
    intervals = {
        "accuracy": interval(measures.votes(probabilities)[np.arange(len(labels)), labels], units),
        "auc": auc_interval(labels, probabilities, units),
    }
    summary = {
        "n_observers": names["participant"].n_unique(),
        "n_rows": len(labels),
        "classes": dict(zip(classes, counts.tolist(), strict=True)),
        **measures.summarize(labels, probabilities, paper),
        **{
            f"{name}_{end}": x
            for name, ends in intervals.items()
            for end, x in zip(("low", "high"), ends, strict=True)
        },
        "log_loss": measures.log_loss(labels, probabilities),
        "majority_rate": majority_rate,
        "p_binomial": measures.binomial_p(np.trace(confusion), len(labels), majority_rate),
        "p_permutation": measures.permutation_p(statistics[0], statistics[1:])
        if len(statistics) > 1
        else None,
        "permutation_statistic": "best_accuracy" if paper else "auc",
        "observed_statistic": float(statistics[0]),
        "source_weights": None,
        "n_undecided": int((measures.votes(probabilities).max(1) < 1).sum()),
        "confusion_matrix": confusion.tolist(),
        "recall": dict(zip(classes, measures.recalls(confusion).tolist(), strict=True)),
        "predictive_value": dict(zip(classes, measures.predictive_values(confusion).tolist(), strict=True)),
        "left_out": cohort.left_out,
    }
    predictions = prediction_table(names, classes, probabilities)
    subsets = pl.DataFrame(
        {"sources": sources, "family": family, **_mean_over_repeats(labels, classes, repeats, paper)}
        for (sources, family), repeats in zip(cells, found.cells, strict=True)
    )
    if cohort.trials is not None:  # One person's trials are not independent guesses.
        summary["p_binomial"], subsets = None, subsets.with_columns(p_binomial=np.nan)
    return Findings(
        summary=summary,
        predictions=predictions.insert_column(
            names.width, pl.Series("label", [classes[code] for code in labels])
        ),
        baselines=baseline_table(labels, found.baselines.mean(1), paper),
        subsets=subsets.fill_nan(None),
        distributions=distributions,
        null_scores=statistics[1:],
    )


def _mean_over_repeats(
    labels: Int[np.ndarray, " observers"],
    classes: list[str],
    repeats: Float[np.ndarray, "repeats observers classes"],
    paper: bool,
) -> dict[str, float]:
    each = [
        {**measures.summarize(labels, p, paper), "log_loss": measures.log_loss(labels, p)} for p in repeats
    ]
    confusion = np.mean([measures.confusion_matrix(labels, p) for p in repeats], axis=0)
    chance = np.bincount(labels).max() / len(labels)
    values = zip(classes, measures.predictive_values(confusion), strict=True)
    return {
        **{name: float(np.mean([one[name] for one in each])) for name in each[0]},
        "p_binomial": measures.binomial_p(float(np.trace(confusion)), len(labels), chance),
        **{f"predictive_value_{name}": float(value) for name, value in values},
    }
