"""Eye states that are places on the stimulus, in a fit with x and y among its features."""

import itertools

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._fit.result import FitResult

Points = Float[np.ndarray, "_points 2"]
_DEVIATIONS, _VERTICES, FEWEST_FIXATIONS = 2.0, 24, 5
_SCHEMA = {"area": pl.String, "part": pl.String, "x": pl.Float64, "y": pl.Float64}


def has_regions(fit: FitResult) -> bool:
    return {"x", "y"} <= set(fit._tables.features)


def places(fit: FitResult) -> pl.DataFrame:
    """Each fixation with a state: its `sequence`, participant, stimulus, state, component, x and y."""
    tables, sequence = fit._tables, fit._tables.steps["sequence"]
    where = {axis: tables.gaze[:, tables.features.index(axis)] for axis in "xy"}
    steps = fit.steps.select("participant", "state", "component")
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


def likeliest_sequences(
    counts: Float[np.ndarray, "states+1 states"], number: int = 3
) -> list[tuple[tuple[int, ...], float]]:
    """Of a trial's first three visits, with their chances. Fixations in one region in a row are one visit."""
    rows = counts * (1 - np.eye(len(counts), counts.shape[1], -1))
    rows = rows / rows.sum(1, keepdims=True).clip(min=1e-300)
    chances = rows[0][:, None, None] * rows[1:, :, None] * rows[1:]
    best = itertools.islice(np.argsort(-chances, None, kind="stable"), number)
    cells = (np.unravel_index(at, chances.shape) for at in best)
    return [
        (tuple(int(one) + 1 for one in cell), float(chances[cell])) for cell in cells if chances[cell] > 0
    ]
