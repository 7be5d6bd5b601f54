"""Whether a fit can be trusted."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Shaped

from gazezoo._arviz import load_arviz
from gazezoo._fit.representative import Choice, adjusted_rand
from gazezoo._fit.sampling import Run
from gazezoo.features._read.account import counted
from gazezoo.features._study import tables_of
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import Categorical, DiagonalGaussian, Gaussian, SequenceModel, Sequences
from gazezoo.models import GazezooWarning
from gazezoo.models._base.outliers import find_outliers, without_outliers

_COLLAPSED_VARIANCE, _COLLAPSED_SIZE = 1e-4, 20
_LARGEST_REST = 1e-3
STUCK = 100.0
"""R-hat is capped at this. For chains that each stay at a value of their own, it is infinite."""


def _r_hat(trace: Shaped[np.ndarray, "chains draws"]) -> float | None:
    """Rank-normalised split R-hat, or None where the draws are too few or all equal."""
    if len(trace) == 1:
        trace = trace[:, trace.shape[1] % 2 :].reshape(2, -1)
    half = trace.shape[1] // 2
    if half < 2 or not np.ptp(trace):
        return None
    if not (np.ptp(trace[:, :half], 1).any() or np.ptp(trace[:, -half:], 1).any()):
        return STUCK
    with np.errstate(invalid="ignore", divide="ignore"):
        values = [
            float(load_arviz().rhat(trace.astype(float), method=method)) for method in ("rank", "z_scale")
        ]
    # The folded half of "rank" is undefined when all values lie equally far from the median.
    return min(values[0] if values[0] < 1e6 else values[1], STUCK)


def convergence(run: Run, chains: list[list[Draw]], choice: Choice) -> dict[str, Any]:
    r_hat = {name: _r_hat(trace[:, run.num_warmup :]) for name, trace in run.traces.items()}
    labels, best = [draws[at].labels for draws, at in zip(chains, choice.draws, strict=True)], choice.chain
    others = labels[:best] + labels[best + 1 :]

    def agreement(name: str) -> float | None:
        ours = np.asarray(getattr(labels[best], name))
        if not others or not len(ours):
            return None
        return float(np.mean([adjusted_rand(ours, np.asarray(getattr(other, name))) for other in others]))

    proposed, accepted = (
        {
            name: sum(int(getattr(state, field)[name]) for state in run.states)
            for name in run.states[0].proposed
        }
        for field in ("proposed", "accepted")
    )
    return {
        "max_r_hat": max((value for value in r_hat.values() if value is not None), default=None),
        "r_hat": r_hat,
        "phase_agreement": agreement("phase"),
        "state_agreement": agreement("state"),
        "acceptance": {name: accepted[name] / total for name, total in proposed.items() if total},
    }


def _collapsed_components(draw: Draw, data: Sequences, diagonal: bool = False) -> int:
    points = np.asarray(data.gaze, float)
    typical = without_outliers(points)
    points = points / np.where(np.ptp(typical, 0) > 0, typical.std(0), 1)
    pairs = np.column_stack([draw.labels.state, draw.labels.component])
    _, component, sizes = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    covariances = (
        np.atleast_2d(np.cov(points[component == c].T)) for c in np.flatnonzero(sizes >= _COLLAPSED_SIZE)
    )
    spreads = (one.diagonal() if diagonal else np.linalg.eigvalsh(one) for one in covariances)
    return sum(bool(spread.min() < _COLLAPSED_VARIANCE) for spread in spreads)


def _largest_rest(draw: Draw) -> float:
    gaze = draw.parameters.gaze
    assert gaze is not None
    used = np.unique(draw.labels.state)
    of_states = np.asarray(gaze.log_transitions)[:, :, np.append([0], used + 1), -1]
    return float(np.exp(max(of_states.max(), np.asarray(gaze.log_component_weights)[used, -1].max())))


def warn_of_outliers(model: SequenceModel, data: Sequences) -> list[str]:
    """A message for each feature of the gaze or a stream that has outliers, with one as the user gave it."""
    tables, messages = tables_of(data), []
    channels = [] if isinstance(model.emissions, Categorical) else [(tables.features, tables.gaze)]
    for name in model.streams:
        column = np.asarray(data.columns[name])
        channels.append((data.feature_names.get(name, (name,) * column.shape[1]), column))
    for names, points in channels:
        for name, values, is_outlier in zip(names, points.T, find_outliers(points).T, strict=True):
            if len(rows := np.flatnonzero(is_outlier)):
                row = rows[np.abs(values[rows] - np.nanmedian(values)).argmax()]
                step, sequence = int(data.timeline.position[row]), int(data.timeline.sequence[row])
                messages.append(
                    f"{name} has {counted(len(rows), 'value')} far from all the others, such as "
                    f"{values[row]:.7g} at step {step} of sequence {sequence}, counted from 0. Default "
                    "priors take their scale from the others, but the model must still explain every value. "
                    "If it is an error or a code for a gap, remove it or mark it as missing."
                )
                warnings.warn(messages[-1], GazezooWarning, stacklevel=4)
    return messages


def warn_of_trouble(model: SequenceModel, draws: list[Draw], chosen: int, data: Sequences) -> list[str]:
    messages = []
    diagonal = isinstance(model.emissions, DiagonalGaussian)
    can_collapse = model.num_features and (diagonal or isinstance(model.emissions, Gaussian))
    if can_collapse and (collapsed := _collapsed_components(draws[chosen], data, diagonal)):
        messages.append(
            f"{collapsed} gaze components have collapsed onto a point or a line, so the scores are too good. "
            "A feature probably takes few values, or is a function of the others: jitter it or leave it out."
        )
    if model.num_features and (rest := max(map(_largest_rest, draws))) > _LARGEST_REST:
        messages.append(
            f"The scores leave out up to {rest:.2g} of a step's probability, which lies beyond the arrays. "
            "They are lower bounds. Raise the capacity to tighten them."
        )
    for message in messages:
        warnings.warn(message, GazezooWarning, stacklevel=4)
    return messages
