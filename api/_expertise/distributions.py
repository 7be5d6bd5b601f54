"""Do two groups' pooled events differ in distribution? Kolmogorov-Smirnov, and Kuiper for angles."""

import itertools

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from scipy.special import kolmogorov

from gazezoo._evaluation.measures import permutation_p
from gazezoo._evaluation.plan import FoldPlan
from gazezoo._expertise.cohort import Cohort
from gazezoo.features._histograms import ObserverEvents

_PERMUTATIONS, _GRID = 999, 1000


def distance(
    first: Float[np.ndarray, "*runs values"], second: Float[np.ndarray, "*runs values"], circular: bool
) -> Float[np.ndarray, "*runs"]:
    """Return the statistic, from how many of each group's events lie at or below each value."""
    delta = first / first[..., -1:].clip(min=1) - second / second[..., -1:].clip(min=1)
    return np.asarray(np.ptp(delta, axis=-1) if circular else np.abs(delta).max(-1), float)


def pooled_p(statistic: float, num_first: int, num_second: int, circular: bool) -> float:
    """The large-sample p-value, as if every event came from a different person."""
    root = np.sqrt(num_first * num_second / (num_first + num_second))
    if not circular:
        return float(kolmogorov(root * statistic))
    x = (root + 0.155 + 0.24 / root) * statistic  # Stephens (1970)
    squares: Float[np.ndarray, " terms"] = (np.arange(1, 101) * x) ** 2
    return 1.0 if x < 0.4 else float(np.clip(2 * ((4 * squares - 1) * np.exp(-2 * squares)).sum(), 0, 1))


def compare(
    events: ObserverEvents, labels: Int[np.ndarray, "runs observers"], pair: tuple[int, int]
) -> dict[str, float]:
    """Return two classes' statistic and its p-values. The first run has the true labels.

    `p_permutation` compares the runs, at 1,000 of the events' quantiles, and so allows for people differing.
    """
    circular = events.source.circular
    edges = np.unique(events.values[np.arange(_GRID) * len(events.values) // _GRID])
    below = (np.nan_to_num(events.histograms(edges)) * events.counts[:, None]).cumsum(1).astype(np.float32)
    first, second = ((labels == code).astype(np.float32) @ below for code in pair)
    runs = distance(first, second, circular).round(5)
    steps = np.append(np.diff(events.values) > 0, True)
    first, second = (np.cumsum(labels[0, events.observers] == code, dtype=float)[steps] for code in pair)
    statistic = float(distance(first, second, circular))
    return {
        "statistic": statistic,
        "p_permutation": permutation_p(runs[0], runs[1:]),
        "p_pooled": pooled_p(statistic, int(first[-1]), int(second[-1]), circular),
    }


def distribution_tests(cohort: Cohort, plan: FoldPlan, paper: bool) -> pl.DataFrame:
    """Return a row for each source and pair of classes. Only the paper's protocol has its pooled p-value."""
    labels = plan.labels_of(range(1 + _PERMUTATIONS))
    rows = [
        {
            "source": events.source.name,
            "first": cohort.classes[first],
            "second": cohort.classes[second],
            "test": "Kuiper" if events.source.circular else "KS",
            **compare(events, labels, (first, second)),
        }
        for events in cohort.events
        for first, second in itertools.combinations(range(len(cohort.classes)), 2)
        if all(events.counts[cohort.labels == code].any() for code in (first, second))
    ]
    names = dict.fromkeys(("source", "first", "second", "test"), pl.String)
    numbers = "statistic", "p_permutation", *(["p_pooled"] if paper else [])
    return pl.DataFrame(rows, names | dict.fromkeys(numbers, pl.Float64))
