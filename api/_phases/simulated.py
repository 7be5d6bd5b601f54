"""A simulated study with known phases, as the tables that a lab would have."""

import itertools

import numpy as np
import polars as pl

_WORDS = (
    "there is a red round patch raised edge scaly centre left arm",
    "could be either eczema or psoriasis perhaps tinea versus because consider",
    "so my final answer diagnosis certain eighty percent sure done",
)
# Dwelling, scanning, and jumping between regions: median duration in ms, and saccade spread in pixels.
_DURATION, _SPREAD = np.array([520, 230, 120]), np.array([15, 70, 300])
_MIDDLE = np.array([960.0, 540.0])
_STATE_SHARES = np.array([[0.15, 0.7, 0.15], [0.15, 0.15, 0.7], [0.8, 0.1, 0.1]])


def simulate_study(seed: int, participants: int = 10, stimuli: int = 4) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fixations, with their `true_phase` and `true_state`, and the words spoken during them."""
    rng = np.random.default_rng(seed)
    fixations, words = [], []
    for person, image in itertools.product(range(1, participants + 1), range(1, stimuli + 1)):
        trial = {"participant": f"p{person:02}", "trial": str(image), "stimulus": f"image{image}"}
        time, position, state = 0.0, _MIDDLE, 1
        for phase in np.repeat([0, 1, 2], rng.integers([12, 10, 5], [35, 25, 14])):
            state = state if rng.random() < 0.4 else rng.choice(3, p=_STATE_SHARES[phase])
            saccade = _SPREAD[state] * rng.normal(size=2)
            # A saccade that would leave the screen goes towards its middle.
            stays = np.abs(position + saccade - _MIDDLE) < _MIDDLE
            position = position + np.where(stays, saccade, np.copysign(saccade, _MIDDLE - position))
            duration = round(_DURATION[state] * rng.lognormal(0, 0.15), 1)
            fixation = {"onset_ms": time, "duration_ms": duration, "x": position[0], "y": position[1]}
            fixations.append(trial | fixation | {"true_phase": phase + 1, "true_state": state + 1})
            if rng.random() < 0.8:
                said = _WORDS[phase if rng.random() < 0.9 else rng.integers(3)].split()
                onset = time + duration * rng.random()
                words.append(trial | {"onset_ms": onset, "word": str(rng.choice(said))})
            time += duration + 30
    rounded = pl.col(pl.Float64).round(1)
    return pl.DataFrame(fixations).with_columns(rounded), pl.DataFrame(words).with_columns(rounded)
