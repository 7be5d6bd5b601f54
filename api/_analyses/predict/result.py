"""`LabelPrediction`: what `predict_labels` returns."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from gazezoo._analyses.predict import text
from gazezoo._analyses.section import Section


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LabelPrediction(Section):
    """How well each trial's shares predict a label. Print it for the findings in words.

    Attributes:
        scores: A row for each of `features`: "words alone", "gaze alone" and "both" where the fit has
            them, then "word counts" and "majority rate". `accuracy` has a 95% interval, from
            `accuracy_low` to `accuracy_high`. `p_majority` and `p_word_counts` test whether the row
            beats those two.
        predictions: A row for each labelled trial and repeat, all out of fold. `predicted` and each
            `p_<class>` are from the fullest shares; the other rows of `scores` have a `predicted_` column.
        summary: The settings, the counts, the scores and the verdict, as plain values.
    """

    key, title = "prediction", "Prediction"

    scores: pl.DataFrame
    predictions: pl.DataFrame
    summary: dict[str, Any]

    @property
    def verdict(self) -> str:
        """The findings and their limits, in plain sentences."""
        return text.verdict(self.summary)

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"prediction_scores": self.scores, "predictions": self.predictions}

    def methods(self) -> str:
        summary = self.summary
        return (
            f"We predicted {summary['column']} from each trial's shares of the labels in "
            f"{summary['n_folds']} folds, with the {summary['split']} split and the {summary['classifier']} "
            "classifier."
        )

    def __repr__(self) -> str:
        return text.describe_prediction(self.summary)
