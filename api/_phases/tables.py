"""The tables of a fit, from one representative draw, with labels numbered from 1."""

from typing import NamedTuple

import jax
import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo.features._study import Tables, describe
from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import PhaseHMM, Sequences
from gazezoo.models._phase.predictive import decode
from gazezoo.models._phase.variables import Labels

_LISTED_WORDS = 20


class Labelled(NamedTuple):
    """Some of the trials, with their labels as slots."""

    data: Sequences
    trials: Int[np.ndarray, " sequences"]
    """Their places among all the trials."""
    labels: Labels
    phase_probabilities: Float[np.ndarray, "steps phases"]
    held_out: bool

    @staticmethod
    def _probabilities(model: PhaseHMM, draws: list[Draw], data: Sequences) -> np.ndarray:
        if model.num_phases == 1:
            return np.ones((data.num_steps, 1))
        each = (np.asarray(decode(model, draw.parameters, data).phase_probabilities, float) for draw in draws)
        return sum(each, np.zeros(())) / len(draws)

    @classmethod
    def by_draw(
        cls, model: PhaseHMM, draws: list[Draw], chosen: int, data: Sequences, trials: np.ndarray
    ) -> "Labelled":
        return cls(data, trials, draws[chosen].labels, cls._probabilities(model, draws, data), False)

    @classmethod
    def by_decoding(
        cls, model: PhaseHMM, draws: list[Draw], chosen: int, data: Sequences, trials: np.ndarray
    ) -> "Labelled":
        labels = decode(model, draws[chosen].parameters, data).labels
        return cls(data, trials, labels, cls._probabilities(model, draws, data), True)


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


def _by_size(slots: np.ndarray) -> np.ndarray:
    """Number the slots from 1, largest first, and equal ones by first appearance. -1 becomes 0."""
    numbers = np.zeros(len(slots), int)
    _, first, inverse, sizes = np.unique(
        slots[slots >= 0], return_index=True, return_inverse=True, return_counts=True
    )
    numbers[slots >= 0] = np.lexsort((first, -sizes)).argsort()[inverse] + 1
    return numbers


def _by_position(phase: np.ndarray, sequence: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Number the phases from 1, by their mean relative position in a trial."""
    position = (step - 0.5) / np.bincount(sequence)[sequence]
    _, first, inverse, sizes = np.unique(phase, return_index=True, return_inverse=True, return_counts=True)
    numbers: np.ndarray = np.lexsort((first, np.bincount(inverse, position) / sizes)).argsort()[inverse] + 1
    return numbers


def _gather(whole: Tables, parts: list[Labelled]) -> dict[str, np.ndarray]:
    """Every step's and every word's slots, in the order of the whole study."""
    sequence, at = whole.steps["sequence"].to_numpy(), whole.words["at"].to_numpy()
    found = {name: np.full(len(sequence), -1) for name in ("phase", "state", "component")}
    found |= {"probability": np.zeros(len(sequence)), "topic": np.full(len(at), -1)}
    found["held_out"] = np.zeros(len(whole.trials), bool)
    for part in parts:
        labels, inside = jax.device_get(part.labels), np.isin(sequence, part.trials)
        rows = np.flatnonzero(inside)
        found["held_out"][part.trials] = part.held_out
        found["phase"][rows] = labels.phase
        found["probability"][rows] = part.phase_probabilities[np.arange(len(rows)), labels.phase]
        found["state"][rows[np.asarray(part.data.gaze_step)]] = labels.state
        found["component"][rows[np.asarray(part.data.gaze_step)]] = labels.component
        tables, encoding = describe(part.data)
        known = np.flatnonzero(inside[at])[encoding.word_numbers(tables) >= 0]
        found["topic"][known] = labels.topic[np.asarray(part.data.word_phrase)]
    return found


def _shares(name: str, labels: np.ndarray, sequence: np.ndarray, size: int, most: int) -> list[pl.Series]:
    counts = np.zeros((size, most + 1))
    np.add.at(counts, (sequence, labels), 1)
    totals = counts[:, 1:].sum(1)
    shares = counts / np.where(totals > 0, totals, np.nan)[:, None]
    return [pl.Series(f"{name}_{label}", shares[:, label], nan_to_null=True) for label in range(1, most + 1)]


def _topics(model: PhaseHMM, draw: Draw, train: Sequences, numbers: dict[int, int]) -> pl.DataFrame:
    """Each topic's likeliest words, by their posterior mean given the draw's labels."""
    rows = []
    if draw.parameters.words is not None:
        topics, vocabulary = (
            model._given(draw.parameters.concentrations).topics,
            describe(train)[1].vocabulary,
        )
        counts = np.asarray(topics.word_counts(draw.labels, train, draw.parameters.words.shared.max_topics))
        for slot, number in sorted(numbers.items(), key=lambda pair: pair[1]):
            weights = counts[slot] + float(np.asarray(topics.word_concentration))
            listed = np.argsort(-weights, kind="stable")[
                : np.clip(np.count_nonzero(counts[slot]), 1, _LISTED_WORDS)
            ]
            rows += [
                (number, rank, vocabulary[w], weights[w] / weights.sum()) for rank, w in enumerate(listed, 1)
            ]
    schema = {"topic": pl.Int64, "rank": pl.Int64, "word": pl.String, "probability": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def _components(whole: Tables, state: np.ndarray, component: np.ndarray) -> pl.DataFrame:
    """Each component's size and its medians, in the units of the tables."""
    columns = {
        name: whole.steps[name] for name in ("duration_ms", "saccade_x", "saccade_y") if name in whole.steps
    }
    columns |= {
        name: pl.Series(whole.gaze[:, i]) for i, name in enumerate(whole.features) if name not in columns
    }
    steps = pl.DataFrame(
        {"state": state, "component": component} | {f"median_{n}": c for n, c in columns.items()}
    )
    medians = pl.exclude("state", "component").median()
    sizes = (
        steps.filter(pl.col("state") > 0)
        .group_by("state", "component")
        .agg(pl.len().alias("n_steps"), medians)
    )
    return sizes.sort("state", "component")


def build_tables(
    model: PhaseHMM, whole: Tables, parts: list[Labelled], draw: Draw, train: Sequences
) -> FitTables:
    found = _gather(whole, parts)
    sequence, at = whole.steps["sequence"].to_numpy(), whole.words["at"].to_numpy()
    step = np.arange(len(sequence)) - np.searchsorted(sequence, sequence) + 1
    # Keywords name their phases, so those numbers stand.
    named = model.phases.keyword_phase is not None
    phase = found["phase"] + 1 if named else _by_position(found["phase"], sequence, step)
    state, topic, component = _by_size(found["state"]), _by_size(found["topic"]), np.zeros_like(phase)
    for number in range(1, state.max() + 1):
        component[state == number] = _by_size(found["component"][state == number])

    def label(name: str, numbers: np.ndarray) -> pl.Series:
        return pl.Series(name, numbers, pl.Int64).replace(0, None)

    source = "fixation_row" if whole.features else "word_row"
    steps = whole.trials.select("participant", "trial")[sequence].with_columns(
        pl.Series("step", step),
        whole.steps["onset_ms"],
        whole.steps[source].cast(pl.Int64).alias("source_row"),
        label("phase", phase),
        pl.Series("phase_probability", found["probability"].round(4)),
        label("state", state),
        label("component", component),
    )
    words = steps.select("participant", "trial", "step")[at].with_columns(
        whole.words["word"],
        label("phase", phase[at]),
        label("topic", topic),
        whole.words["word_row"].cast(pl.Int64).alias("source_row"),
    )
    size = len(whole.trials)
    trials = whole.trials.with_columns(
        pl.Series("held_out", found["held_out"]),
        *_shares("phase", phase, sequence, size, model.num_phases),
        *_shares("state", state, sequence, size, state.max()),
        *_shares("topic", topic, sequence[at], size, topic.max(initial=0)),
    )
    numbers = {
        int(slot): int(number) for slot, number in set(zip(found["topic"], topic, strict=True)) if number
    }
    return FitTables(
        steps, words, trials, _topics(model, draw, train, numbers), _components(whole, state, component)
    )
