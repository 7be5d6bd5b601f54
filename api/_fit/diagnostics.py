"""Whether a fit can be trusted."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Shaped

from gazezoo._arviz import load_arviz
from gazezoo._fit.kinds import pooled_kinds
from gazezoo._fit.representative import Representative, adjusted_rand
from gazezoo._fit.sampling import Run
from gazezoo.features._read.account import counted
from gazezoo.features._study import tables_of
from gazezoo.inference import Draw
from gazezoo.models import (
    Categorical,
    DiagonalGaussian,
    Gaussian,
    GazezooWarning,
    Labels,
    SequenceModel,
    Sequences,
    States,
)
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


def convergence(
    model: SequenceModel, run: Run, chains: list[list[Draw]], choice: Representative
) -> dict[str, Any]:
    r_hat = {name: _r_hat(trace[:, run.num_warmup :]) for name, trace in run.traces.items()}
    labels, best = [draws[at].labels for draws, at in zip(chains, choice.draws, strict=True)], choice.chain
    others = labels[:best] + labels[best + 1 :]

    def agreement(name: str) -> float | None:
        if not others or name not in labels[best]:
            return None
        return float(
            np.mean([adjusted_rand(*map(np.asarray, (labels[best][name], x[name]))) for x in others])
        )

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
        **{f"{kind}_agreement": agreement(kind) for kind in ("phase", "state", *pooled_kinds(model))},
        "acceptance": {name: accepted[name] / total for name, total in proposed.items() if total},
    }


def _collapsed_components(labels: Labels, values: Any, diagonal: bool = False) -> int:
    points = np.asarray(values, float)
    typical = without_outliers(points)
    points = points / np.where(np.ptp(typical, 0) > 0, typical.std(0), 1)
    pairs = np.column_stack([labels.state, labels.component])
    _, component, sizes = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    covariances = (
        np.atleast_2d(np.cov(points[component == c].T)) for c in np.flatnonzero(sizes >= _COLLAPSED_SIZE)
    )
    spreads = (one.diagonal() if diagonal else np.linalg.eigvalsh(one) for one in covariances)
    return sum(bool(spread.min() < _COLLAPSED_VARIANCE) for spread in spreads)


def _largest_rest(stream: States, draw: Draw) -> float:
    own, used = draw.parameters.parts[stream.name], np.unique(draw.labels[stream.label("state")])
    of_states = np.asarray(own.log_transitions)[:, :, np.append([0], used + 1), -1]
    return float(np.exp(max(of_states.max(), np.asarray(own.log_component_weights)[used, -1].max())))


def warn_of_outliers(model: SequenceModel, data: Sequences) -> list[str]:
    """Return a message for each feature of a stream that has outliers, with one as the user gave it."""
    tables, messages, channels = tables_of(data), [], []
    for name, stream in model.streams.items():
        if not stream.observes_words and not isinstance(getattr(stream, "emissions", None), Categorical):
            column = tables.gaze if name == "gaze" else np.asarray(data.column(name))
            own = tables.features if name == "gaze" else data.channels[name].names
            channels.append((own or (name,) * column.shape[1], column))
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
    streams = [stream for stream in model.streams.values() if isinstance(stream, States)]
    for stream in (one for one in streams if isinstance(one.emissions, Gaussian | DiagonalGaussian)):
        labels = stream.own_labels(draws[chosen].labels)
        diagonal = isinstance(stream.emissions, DiagonalGaussian)
        if collapsed := _collapsed_components(labels, data.channels[stream.name].values, diagonal):
            messages.append(
                f"{collapsed} {stream.name} components have collapsed onto a point or a line, so the scores "
                "are too good. A feature probably takes few values, or is a function of the others: jitter "
                "it or leave it out."
            )
    if (rest := max((_largest_rest(x, draw) for x in streams for draw in draws), default=0)) > _LARGEST_REST:
        messages.append(
            f"The scores leave out up to {rest:.2g} of a step's probability, which lies beyond the arrays. "
            "They are lower bounds. Raise the capacity to tighten them."
        )
    for message in messages:
        warnings.warn(message, GazezooWarning, stacklevel=4)
    return messages
