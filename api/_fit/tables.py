"""The tables of a fit, and of new trials decoded by it."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool

from gazezoo._fit.kinds import main_levels, pooled_kinds, topic_kinds
from gazezoo._fit.labelling import Labelled, Labeller
from gazezoo._fit.recurrence import lacks_states, word_counts
from gazezoo.features._looks import NO_FIXATION, word_contexts
from gazezoo.features._study import tables_and_encoding, word_steps
from gazezoo.features._tables import Tables
from gazezoo.models import Categorical, Channel, Level, SequenceModel, Sequences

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

    def counts(self, model: SequenceModel) -> dict[str, int]:
        """Return how many labels of each level there are. A study's levels are always among them."""
        found = dict.fromkeys(("n_states", "n_components", "n_topics"), 0)
        for level in model.levels().values():
            table = self.topics if model.streams[level.stream].observes_words else self.components
            nouns = filter(None, (level.within, level.noun))
            found[f"n_{level.axis}"] = rows_of(table, level.stream).n_unique(list(nouns))
        return found


def rows_of(table: pl.DataFrame, stream: str) -> pl.DataFrame:
    """Return one stream's rows of a table of words, topics or components."""
    return table.filter(stream=stream) if "stream" in table else table


def _joined(tables: dict[str, pl.DataFrame], usual: str) -> pl.DataFrame:
    """Return the streams' tables as one, with a column `stream` unless it has only the `usual` stream's."""
    if tables.keys() == {usual}:
        return tables[usual]
    return pl.concat(
        [x.select(pl.lit(k).alias("stream"), pl.all()) for k, x in tables.items() if len(x)],
        how="diagonal_relaxed",
    )


def vocabulary_of(channel: Channel, size: int) -> tuple[str, ...]:
    """Return the words' text, or else their numbers as text."""
    return channel.categories or tuple(map(str, range(size)))


def _gather(whole: Tables, parts: list[Part], num_phases: int) -> dict[str, np.ndarray]:
    """Return the phases and the labels of the study's own gaze and words, in its order. 0 stands for none."""
    sequence, at = whole.steps["sequence"].to_numpy(), whole.words["at"].to_numpy()
    found: dict[str, np.ndarray] = {
        name: np.zeros(len(sequence), int) for name in ("phase", "state", "component")
    }
    found |= {"topic": np.zeros(len(at), int), "topic_probability": np.full(len(at), np.nan)}
    found |= {name: np.full(len(sequence), np.nan) for name in ("state_probability", "state_certainty")}
    found["phase_probabilities"] = np.zeros((len(sequence), num_phases))
    for trials, part in parts:
        tables, encoding = tables_and_encoding(part.data)
        rows, phrase = np.flatnonzero(trials[sequence]), np.asarray(part.data.channel("words").word_item)
        known = np.flatnonzero(trials[sequence][at])[encoding.word_numbers(tables) >= 0]
        looked = rows[np.asarray(part.data.channel("gaze").step)]
        found["phase"][rows] = part.labels["phase"]
        found["phase_probabilities"][rows] = part.phase_probabilities
        if "state" in part.labels:
            found["state"][looked] = part.labels["state"]
            found["component"][looked] = part.labels["component"]
            found["state_probability"][looked] = part.probability["state"]
            found["state_certainty"][looked] = part.certainty.get("state", np.nan)
        if "topic" in part.labels:
            found["topic"][known] = part.labels["topic"][phrase]
            found["topic_probability"][known] = part.probability["topic"][phrase]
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


def _of_study(whole: Tables, parts: list[Part], sizes: dict[str, int]) -> Decoding:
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


def _at_steps(values: np.ndarray, channel: Channel, size: int, none: float) -> np.ndarray:
    spread = np.full(size, none)
    spread[np.asarray(channel.step)] = values
    return spread


def tabulate(whole: Tables, parts: list[Part], labeller: Labeller) -> Decoding:
    """Return the tables of the study's own gaze and words, with the labels of every other stream added.

    Only a study of gaze and words holds trials out, so the first part has all that other streams explain.
    """
    (steps, words, trials), model, part = _of_study(whole, parts, labeller.sizes), labeller.model, parts[0][1]
    spoken = {"words": words}
    for name, level in ((k, x) for k, x in model.levels().items() if k != x.noun and k in part.labels):
        channel, labels = part.data.channels[level.stream], part.labels[name]
        if not (np.diff(channel.step) == 0).any():
            steps = steps.with_columns(_label(name, _at_steps(labels, channel, len(steps), 0)))
            for measure, own in (("probability", part.probability), ("certainty", part.certainty)):
                if name in own:
                    values = _at_steps(own[name], channel, len(steps), np.nan)
                    steps = steps.with_columns(_probability(f"{name}_{measure}", values))
        item = np.asarray(channel.word_item)
        if level.within is None:
            owner = np.asarray(channel.timeline.sequence)[item]
            trials = trials.with_columns(
                _shares(name, labels[item], owner, len(trials), labeller.sizes[name])
            )
        if name in topic_kinds(model):
            numbers = np.asarray(channel.words)
            spoken[level.stream] = steps[word_steps(channel)].select(
                "participant",
                "trial",
                "step",
                pl.Series("word", vocabulary_of(channel, numbers.max() + 1)).gather(numbers),
                "phase",
                _label("topic", labels[item]),
                _probability("topic_probability", part.probability[name][item]),
            )
    return Decoding(steps, _joined(spoken, "words"), trials)


def withhold_certainty(steps: pl.DataFrame, model: SequenceModel, summary: dict[str, Any]) -> pl.DataFrame:
    """A consensus merges what the chains dispute, so where they dispute much it seems sure of every step."""
    names = (f"{kind}_certainty" for kind in pooled_kinds(model) if lacks_states(summary, kind))
    return steps.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names if name in steps)


def _topics(labeller: Labeller, level: Level | None, recurrence: np.ndarray) -> pl.DataFrame:
    """Return each topic's likeliest words, by their posterior mean given the draw's labels."""
    rows = []
    if level is not None:
        stream: Any = labeller.model.at(labeller.draw.parameters.concentrations).streams[level.stream]
        counts = word_counts(
            labeller.reference[level.name] - 1, channel := labeller.train.channels[level.stream]
        )
        vocabulary = vocabulary_of(channel, counts.shape[1])
        prior = float(np.asarray(stream.concentrations().get("word_concentration", 0)))
        for number, seen in enumerate(counts, 1):
            listed = np.argsort(-seen, kind="stable")[: min(np.count_nonzero(seen), _LISTED_WORDS)]
            chances = (seen + prior) / (seen + prior).sum()
            rows += [(number, rank, vocabulary[w], chances[w]) for rank, w in enumerate(listed, 1)]
    schema = {"topic": pl.Int64, "rank": pl.Int64, "word": pl.String, "probability": pl.Float64}
    table = pl.DataFrame(rows, schema, orient="row")
    return table.with_columns(_probability("recurrence", recurrence[table["topic"].to_numpy() - 1]))


def _components(labels: pl.DataFrame, measures: dict[str, Any]) -> pl.DataFrame:
    """Return each component's size and its medians, in the units of the tables."""
    medians = (pl.Series(f"median_{name}", values, nan_to_null=True) for name, values in measures.items())
    groups = labels.with_columns(medians).drop_nulls(labels.columns[0]).group_by(labels.columns)
    return groups.agg(pl.len().alias("n_steps"), pl.all().median()).sort(labels.columns)


def build_tables(
    labeller: Labeller,
    whole: Tables,
    held: Bool[np.ndarray, " sequences"],
    test: Sequences | None,
    recurrence: dict[str, np.ndarray],
) -> FitTables:
    """`recurrence` has that of each topic, by the name of its level."""
    model = labeller.model
    parts = [(~held, labeller.label()), *([] if test is None else [(held, labeller.label(test))])]
    steps, words, trials = tabulate(whole, parts, labeller)
    trials = trials.insert_column(len(whole.trials.columns), pl.Series("held_out", held))
    levels, topics = main_levels(model), {"words": _topics(labeller, None, np.zeros(0))}
    topics |= {levels[kind].stream: _topics(labeller, levels[kind], own) for kind, own in recurrence.items()}

    measures: dict[str, Any] = {
        k: whole.steps[k] for k in ("duration_ms", "saccade_x", "saccade_y") if k in whole.steps
    }
    if whole.areas is None and not isinstance(
        getattr(model.streams.get("gaze"), "emissions", None), Categorical
    ):
        measures |= dict(zip(whole.features, whole.gaze.T, strict=True))
    components = {"gaze": _components(steps.select("state", "component"), measures)}
    for level in (levels[kind] for kind in pooled_kinds(model) if levels[kind].stream != "gaze"):
        own = model.streams[level.stream].levels()
        column = np.asarray(labeller.train.column(level.stream), float)
        names = labeller.train.channels[level.stream].names or [
            f"feature_{at + 1}" for at in range(column.shape[1])
        ]
        labels = steps.select(**{one.noun: one.name for one in own})
        components[level.stream] = _components(labels, dict(zip(names, column.T, strict=True)))
    return FitTables(steps, words, trials, _joined(topics, "words"), _joined(components, "gaze"))
