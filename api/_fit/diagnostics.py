"""R-hat, and the warnings about data and draws that make a fit's scores misleading."""

from typing import Any

import numpy as np
from jaxtyping import Float, Real
from numpyro.diagnostics import split_gelman_rubin

from gazezoo._console import warn
from gazezoo.features._read.account import counted
from gazezoo.features._study import tables_of
from gazezoo.inference import Draw
from gazezoo.models import Categorical, DiagonalGaussian, Gaussian, Labels, SequenceModel, Sequences, States
from gazezoo.models._base.outliers import find_outliers, without_outliers

_COLLAPSED_VARIANCE, _COLLAPSED_SIZE = 1e-4, 20
_LARGEST_REST, _FEWEST_DRAWS = 1e-3, 4
STUCK = 100.0
"""R-hat is capped at this. For chains that each stay at a value of their own, it is infinite."""


def split_r_hat(values: Real[np.ndarray, "chains draws ..."]) -> Float[np.ndarray, "..."]:
    """Return the split R-hat of each entry. It is NaN for a constant, and for what some draws lack."""
    if values.shape[1] < _FEWEST_DRAWS:
        return np.full(values.shape[2:], np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        bounded: np.ndarray = np.minimum(split_gelman_rubin(values), STUCK)
        return np.asarray(np.where(np.ptp(values, (0, 1)) > 1e-12, bounded, np.nan))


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
    of_states = np.asarray(own.log_transitions)[:, :, np.append([0], used.astype(int) + 1), -1]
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
                warn(messages[-1])
    return messages


def warn_of_trouble(model: SequenceModel, draws: list[Draw], data: Sequences) -> list[str]:
    messages = []
    streams = [stream for stream in model.streams.values() if isinstance(stream, States)]
    for stream in (one for one in streams if isinstance(one.emissions, Gaussian | DiagonalGaussian)):
        labels = stream.own_labels(draws[-1].labels)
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
        warn(message)
    return messages
