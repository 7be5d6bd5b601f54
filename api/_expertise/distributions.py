"""Do two groups' pooled events differ in distribution? Kolmogorov-Smirnov, and Kuiper for angles."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int
from scipy.special import kolmogorov

from gazezoo._evaluation.measures import permutation_p
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.design import FoldPlan
from gazezoo.features._histograms import ObserverEvents

_PERMUTATIONS, _GRID = 999, 1000
_NUMBERS = "statistic", "p_permutation"


def distance(
    in_first: Bool[np.ndarray, " events"], steps: Int[np.ndarray, " distinct"], circular: bool
) -> float:
    """The statistic, from each sorted event's group and the place of each distinct value's last event."""
    first = np.cumsum(in_first)[steps]
    delta = first / first[-1] - (steps + 1 - first) / (len(in_first) - first[-1])
    return float(delta.max() - delta.min() if circular else np.abs(delta).max())


def pooled_p(statistic: float, num_first: int, num_second: int, circular: bool) -> float:
    """The large-sample p-value, as if every event came from a different person."""
    root = np.sqrt(num_first * num_second / (num_first + num_second))
    if not circular:
        return float(kolmogorov(root * statistic))
    x = (root + 0.155 + 0.24 / root) * statistic  # Stephens (1970)
    squares: Float[np.ndarray, " terms"] = (np.arange(1, 101) * x) ** 2
    return 1.0 if x < 0.4 else float(np.clip(2 * ((4 * squares - 1) * np.exp(-2 * squares)).sum(), 0, 1))


def compare(
    rng: np.random.Generator,
    events: ObserverEvents,
    labels: Int[np.ndarray, " observers"],
    pair: tuple[int, int],
) -> dict[str, float]:
    """`p_permutation` shuffles observers between the two classes, and so allows for people differing."""
    members, circular = np.isin(labels, pair), events.source.circular
    kept = members[events.observers]
    values, observers = events.values[kept], (np.cumsum(members) - 1)[events.observers[kept]]
    steps = np.flatnonzero(np.append(np.diff(values) > 0, True))
    first = labels[members] == pair[0]
    observed, num_first = distance(first[observers], steps, circular), int(first[observers].sum())
    null = [distance(rng.permutation(first)[observers], steps, circular) for _ in range(_PERMUTATIONS)]
    return {
        "statistic": observed,
        "p_permutation": permutation_p(observed, np.array(null)),
        "p_pooled": pooled_p(observed, num_first, len(values) - num_first, circular),
    }


def _table(
    cohort: Cohort,
    test: Callable[[ObserverEvents, tuple[int, int]], dict[str, float]],
    numbers: Sequence[str],
) -> pl.DataFrame:
    rows = [
        {
            "source": events.source.name,
            "first": cohort.classes[first],
            "second": cohort.classes[second],
            "test": "Kuiper" if events.source.circular else "KS",
            **test(events, (first, second)),
        }
        for events in cohort.events
        for first, second in itertools.combinations(range(len(cohort.classes)), 2)
        if all(events.counts[cohort.labels == code].any() for code in (first, second))
    ]
    names = dict.fromkeys(("source", "first", "second", "test"), pl.String)
    return pl.DataFrame(rows, names | dict.fromkeys(numbers, pl.Float64))


def distribution_tests(rng: np.random.Generator, cohort: Cohort, paper: bool) -> pl.DataFrame:
    """Return a row for each source and pair of classes. Only the paper's protocol has its pooled p-value."""
    numbers = (*_NUMBERS, "p_pooled") if paper else _NUMBERS
    return _table(cohort, lambda events, pair: compare(rng, events, cohort.labels, pair), numbers)


def shuffled_tests(cohort: Cohort, design: FoldPlan) -> pl.DataFrame:
    """The same under a study's own shuffles. The distributions are compared at 1,000 of their quantiles."""
    labels = design.labels(cohort.labels, range(1 + _PERMUTATIONS))

    def test(events: ObserverEvents, pair: tuple[int, int]) -> dict[str, float]:
        edges = np.unique(events.values[np.arange(_GRID) * len(events.values) // _GRID])
        below = (
            (np.nan_to_num(events.histograms(edges)) * events.counts[:, None]).cumsum(1).astype(np.float32)
        )
        first, second = ((labels == code).astype(np.float32) @ below for code in pair)
        delta = first / first[:, -1:].clip(min=1) - second / second[:, -1:].clip(min=1)
        found = (
            (np.ptp(delta, axis=1) if events.source.circular else np.abs(delta).max(1)).astype(float).round(5)
        )
        return {"statistic": found[0], "p_permutation": permutation_p(found[0], found[1:])}

    return _table(cohort, test, _NUMBERS)
