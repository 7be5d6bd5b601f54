"""Eye states that are places on the stimulus, in a fit with x and y among its features."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._fit.draws import tally
from gazezoo._fit.result import FitResult

Points = Float[np.ndarray, "_points 2"]
_DEVIATIONS, _VERTICES, FEWEST_FIXATIONS = 2.0, 24, 5
_SCHEMA = {"area": pl.String, "part": pl.String, "x": pl.Float64, "y": pl.Float64}


def has_regions(fit: FitResult) -> bool:
    return {"x", "y"} <= set(fit._tables.features)


def places(fit: FitResult) -> pl.DataFrame:
    """Each fixation with a state: its `row`, `sequence`, participant, stimulus, state, component, x and y."""
    tables, sequence = fit._tables, fit._tables.steps["sequence"]
    where = {axis: tables.gaze[:, tables.features.index(axis)] for axis in "xy"}
    steps = fit.steps.select("participant", "state", "component").with_row_index("row")
    return steps.with_columns(sequence, fit.trials["stimulus"].gather(sequence), **where).drop_nulls("state")


def ellipse(points: Points, vertices: int = _VERTICES) -> Points:
    """Two standard deviations around their mean, which holds 86% of a Gaussian. It is never flat."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    angle = np.arange(vertices) * 2 * np.pi / vertices
    radii = _DEVIATIONS * np.sqrt(variances.clip(min=max(1e-4 * variances[-1], 1e-12)))
    return np.asarray(points.mean(0) + np.column_stack([np.cos(angle), np.sin(angle)]) * radii @ axes.T)


def parts(fixations: pl.DataFrame) -> dict[tuple[int, int], Points]:
    """The points of each state's components, where they are enough for an ellipse."""
    each = sorted(fixations.partition_by("state", "component", as_dict=True).items())
    return {key: own.select("x", "y").to_numpy() for key, own in each if len(own) >= FEWEST_FIXATIONS}


def as_areas(fit: FitResult) -> pl.DataFrame:
    found = parts(places(fit)) if has_regions(fit) else {}
    rows = [
        (f"region {state}", str(part), *xy) for (state, part), own in found.items() for xy in ellipse(own)
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def moves_and_scanpaths(
    states: Sequence[Int[np.ndarray, " fixations"]], trial: Int[np.ndarray, " fixations"], size: int
) -> tuple[Float[np.ndarray, "size size"], list[tuple[tuple[int, ...], float]]]:
    """Return the mean counts of moves between regions in these draws, and the scanpaths, commonest first.

    A scanpath is a trial's first three visits, or all if it has fewer, and comes with its share of the
    trials. Fixations in one region in a row are one visit.
    """
    is_first = np.diff(trial, prepend=-1) != 0
    moves, paths = np.zeros((size, size)), Counter[tuple[int, ...]]()
    for state in states:
        enters = is_first | (state != np.roll(state, 1))
        visit, opens = state[enters], is_first[enters]
        moves += tally((size, size), np.roll(visit, 1)[~opens] - 1, visit[~opens] - 1)
        paths.update(tuple(own[:3].tolist()) for own in np.split(visit, np.flatnonzero(opens)[1:]))
    ranked = sorted(paths.items(), key=lambda pair: (-pair[1], pair[0]))
    return moves / len(states), [(path, count / paths.total()) for path, count in ranked]
