"""The tables of a fit, and of new trials decoded by it."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool, Float

from gazezoo._fit.labelling import Labelled, Labeller
from gazezoo._fit.recurrence import lacks_states
from gazezoo.features._looks import NO_FIXATION, word_contexts
from gazezoo.features._study import encoding_of, tables_and_encoding
from gazezoo.features._tables import Tables
from gazezoo.models import Categorical, Sequences

_LISTED_WORDS = 20
Part = tuple[Bool[np.ndarray, " sequences"], Labelled]
"""Which of all the trials these are, and their labels."""


class Decoding(NamedTuple):
    """Trials in a fit's terms. The tables have the columns of those of a `Fit` or a `PhaseFit`."""

    steps: pl.DataFrame
    words: pl.DataFrame
    trials: pl.DataFrame


class FitTables(NamedTuple):
    steps: pl.DataFrame
    words: pl.DataFrame
    trials: pl.DataFrame
    topics: pl.DataFrame
    components: pl.DataFrame

    def counts(self) -> dict[str, int]:
        return {
            "n_states": self.components["state"].n_unique(),
            "n_components": len(self.components),
            "n_topics": self.topics["topic"].n_unique(),
        }


def _gather(whole: Tables, parts: list[Part], num_phases: int) -> dict[str, np.ndarray]:
    """Every step's and every word's labels, in the order of the whole study. 0 stands for none."""
    sequence, at = whole.steps["sequence"].to_numpy(), whole.words["at"].to_numpy()
    found: dict[str, np.ndarray] = {
        name: np.zeros(len(sequence), int) for name in ("phase", "state", "component")
    }
    found |= {"topic": np.zeros(len(at), int), "topic_probability": np.full(len(at), np.nan)}
    found |= {name: np.full(len(sequence), np.nan) for name in ("state_probability", "state_certainty")}
    found["phase_probabilities"] = np.zeros((len(sequence), num_phases))
    for trials, part in parts:
        tables, encoding = tables_and_encoding(part.data)
        rows, phrase = np.flatnonzero(trials[sequence]), np.asarray(part.data.word_phrase)
        known = np.flatnonzero(trials[sequence][at])[encoding.word_numbers(tables) >= 0]
        for name in ("phase", "phase_probabilities"):
            found[name][rows] = getattr(part, name)
        for name in ("state", "component", "state_probability", "state_certainty"):
            found[name][rows[np.asarray(part.data.gaze_step)]] = getattr(part, name)  # None becomes NaN.
        for name in ("topic", "topic_probability"):
            found[name][known] = getattr(part, name)[phrase]
    return found


def _shares(name: str, labels: np.ndarray, sequence: np.ndarray, size: int, most: int) -> list[pl.Series]:
    counts = np.zeros((size, most + 1))
    np.add.at(counts, (sequence, labels), 1)
    totals = counts[:, 1:].sum(1)
    shares = counts / np.where(totals > 0, totals, np.nan)[:, None]
    return [pl.Series(f"{name}_{label}", shares[:, label], nan_to_null=True) for label in range(1, most + 1)]


def _label(name: str, numbers: np.ndarray) -> pl.Series:
    return pl.Series(name, numbers, pl.Int64).replace(0, None)


def _probability(name: str, values: np.ndarray) -> pl.Series:
    return pl.Series(name, values.round(4), nan_to_null=True)


def tabulate(whole: Tables, parts: list[Part], sizes: dict[str, int]) -> Decoding:
    found = _gather(whole, parts, sizes["phase"])
    sequence, at = whole.steps["sequence"].to_numpy(), whole.words["at"].to_numpy()
    row, chances = np.arange(len(sequence)), found["phase_probabilities"]
    steps = whole.trials.select("participant", "trial")[sequence].with_columns(
        pl.Series("step", row - np.searchsorted(sequence, sequence) + 1),
        whole.steps["onset_ms"],
        whole.steps["fixation_row" if whole.features else "word_row"].cast(pl.Int64).alias("source_row"),
        _label("phase", found["phase"]),
        _probability("phase_probability", chances[row, found["phase"] - 1]),
        _label("state", found["state"]),
        _label("component", found["component"]),
        _probability("state_probability", found["state_probability"]),
        *(_probability(f"p_phase_{number}", column) for number, column in enumerate(chances.T, 1)),
    )
    words = steps.select("participant", "trial", "step")[at].with_columns(
        whole.words["word"],
        _label("phase", found["phase"][at]),
        _label("topic", found["topic"]),
        _probability("topic_probability", found["topic_probability"]),
        whole.words["word_row"].cast(pl.Int64).alias("source_row"),
    )
    if (looked := word_contexts(whole)) is not None and whole.areas is not None:
        places = pl.Series([None, *whole.areas.names, NO_FIXATION], dtype=pl.String)
        words = words.with_columns(area=places.gather(looked + 1))
    shares = [
        _shares(name, found[name], owner, len(whole.trials), sizes[name])
        for name, owner in (("phase", sequence), ("state", sequence), ("topic", sequence[at]))
    ]
    if whole.areas is not None and whole.features:
        names, area = whole.areas.names, np.nan_to_num(whole.gaze[:, 0] + 1).astype(int)
        steps = steps.with_columns(area=pl.Series([None, *names], dtype=pl.String).gather(area))
        columns = _shares("area", area, sequence, len(whole.trials), len(names))
        shares.append([column.alias(f"area_{name}") for column, name in zip(columns, names, strict=True)])
    steps = steps.with_columns(_probability("state_certainty", found["state_certainty"]))
    return Decoding(steps, words, whole.trials.with_columns(column for kind in shares for column in kind))


def withhold_certainty(steps: pl.DataFrame, summary: dict[str, Any]) -> pl.DataFrame:
    """A consensus merges what the chains dispute, so where they dispute much it seems sure of every step."""
    return steps.with_columns(state_certainty=pl.lit(None, pl.Float64)) if lacks_states(summary) else steps


def _topics(labeller: Labeller, recurrence: Float[np.ndarray, " topics"] | None) -> pl.DataFrame:
    """Each topic's likeliest words, by their posterior mean given the draw's labels."""
    rows, draw, numbers = [], labeller.draw, labeller.numbering.topic
    if len(numbers):
        topics = labeller.model._with_learned(draw.parameters.concentrations).topics
        vocabulary = encoding_of(labeller.train).vocabulary
        counts = np.asarray(topics.word_counts(draw.labels, labeller.train, len(numbers)))
        for number in range(1, numbers.max() + 1):
            seen = counts[(numbers == number).argmax()]
            weights = seen + float(np.asarray(topics.word_concentration))
            listed = np.argsort(-seen, kind="stable")[: min(np.count_nonzero(seen), _LISTED_WORDS)]
            rows += [
                (number, rank, vocabulary[w], weights[w] / weights.sum()) for rank, w in enumerate(listed, 1)
            ]
    schema = {"topic": pl.Int64, "rank": pl.Int64, "word": pl.String, "probability": pl.Float64}
    table = pl.DataFrame(rows, schema, orient="row")
    shares = np.full(len(table), np.nan) if recurrence is None else recurrence[table["topic"].to_numpy() - 1]
    return table.with_columns(_probability("recurrence", shares))


def _components(whole: Tables, steps: pl.DataFrame, is_categorical: bool) -> pl.DataFrame:
    """Each component's size and its medians, in the units of the tables."""
    measures = "duration_ms", "saccade_x", "saccade_y"
    columns = {name: whole.steps[name] for name in measures if name in whole.steps}
    if not is_categorical:
        columns |= {
            name: pl.Series(whole.gaze[:, i], nan_to_null=True) for i, name in enumerate(whole.features)
        }
    steps = steps.select(
        "state", "component", **{f"median_{name}": column for name, column in columns.items()}
    )
    groups = steps.drop_nulls("state").group_by("state", "component")
    return groups.agg(pl.len().alias("n_steps"), pl.all().median()).sort("state", "component")


def build_tables(
    labeller: Labeller,
    whole: Tables,
    held: Bool[np.ndarray, " sequences"],
    test: Sequences | None,
    recurrence: Float[np.ndarray, " topics"] | None = None,
) -> FitTables:
    parts = [(~held, labeller.label()), *([] if test is None else [(held, labeller.label(test))])]
    steps, words, trials = tabulate(whole, parts, labeller.sizes)
    trials = trials.insert_column(len(whole.trials.columns), pl.Series("held_out", held))
    is_categorical = whole.areas is not None or isinstance(labeller.model.emissions, Categorical)
    return FitTables(
        steps, words, trials, _topics(labeller, recurrence), _components(whole, steps, is_categorical)
    )
