"""A made-up study, for the demo and for checking the protocol where the truth is known."""

import numpy as np
import polars as pl

from gazezoo.models import InputError

_SCREEN = np.array([1280.0, 1024.0])
_STIMULI = ("short shot", "long shot", "match")


def simulate_expertise(
    num_experts: int = 21,
    num_novices: int = 21,
    *,
    effect: float | tuple[float, float, float] = (1.5, 1.0, 2.0),
    fixations_per_trial: int = 60,
    seed: int = 0,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Simulate the fixations and the labels of experts and novices who watch three kinds of scene.

    Every observer has a habit of their own for the length of gaze shifts, for how horizontal they are,
    and for the duration of fixations. `effect` is how far the experts' mean habit lies from the novices',
    in standard deviations between observers: one number, or one each for amplitude, direction and
    duration. At 0 the groups do not differ.

    Examples:
        >>> fixations, labels = simulate_expertise(2, 3)
        >>> labels["label"].to_list()
        ['expert', 'expert', 'novice', 'novice', 'novice']
    """
    if min(num_experts, num_novices, fixations_per_trial) < 1:
        raise InputError("A simulated study needs at least one expert, one novice and one fixation a trial.")
    rng = np.random.default_rng(seed)
    expert = np.arange(num_experts + num_novices) < num_experts
    habits = rng.normal(size=(len(expert), 3)) + (expert[:, None] - 0.5) * np.asarray(effect)
    reach, flatness, dwell = habits.T[:, :, None, None]
    shape = (len(expert), len(_STIMULI), fixations_per_trial)

    amplitude = rng.lognormal(np.log(110) + 0.15 * reach, 0.6, shape)
    direction = rng.vonmises(0, np.exp(0.3 * flatness), shape) / 2 + np.pi * rng.integers(2, size=shape)
    shifts = amplitude[..., None] * np.stack([np.cos(direction), np.sin(direction)], axis=-1)
    # Gaze bounces off the edges of the screen.
    position = _SCREEN - np.abs((_SCREEN / 2 + shifts.cumsum(2)) % (2 * _SCREEN) - _SCREEN)
    duration = np.ceil(rng.lognormal(np.log(260) + 0.12 * dwell, 0.45, shape))
    span = duration + np.round(20 + amplitude / 15)

    names = np.array([f"p{number + 1:02}" for number in range(len(expert))])
    observer, trial, _ = np.indices(shape).reshape(3, -1)
    fixations = {
        "participant": names[observer],
        "trial": (trial + 1).astype(str),
        "stimulus": np.array(_STIMULI)[trial],
        "onset_ms": (span.cumsum(2) - span).ravel(),
        "duration_ms": duration.ravel(),
        "x": position[..., 0].ravel().round(1),
        "y": position[..., 1].ravel().round(1),
    }
    labels = {"participant": names, "label": np.where(expert, "expert", "novice")}
    return pl.DataFrame(fixations), pl.DataFrame(labels)
