"""A simulated study on areas of interest, whose people differ in how long they keep an eye state."""

import numpy as np
import polars as pl

NAMES = ["eyes", "mouth", "text", "logo"]
AREAS = pl.DataFrame({"area": NAMES, "left": [0, 100, 200, 300], "top": 0, "width": 90, "height": 90})
# The last place is outside them all.
LOOKS = np.array([[0.6, 0.37, 0.01, 0.01, 0.01], [0.01, 0.01, 0.55, 0.3, 0.13]])


def stay_probabilities(rng, means, people, spread):
    """For each group, its people's. They vary around its mean by `spread` on the logit scale."""
    logits = np.log(np.divide(means, np.subtract(1, means)))[:, None]
    return 1 / (1 + np.exp(-logits - spread * rng.normal(size=(len(means), people))))


def two_state_paths(rng, stay, length):
    return (
        rng.integers(2, size=(len(stay), 1)) + (rng.random((len(stay), length)) > stay[:, None]).cumsum(1)
    ) % 2


def simulate(seed, means=(0.9, 0.7), people=8, spread=0.3, length=60, prefix="p"):
    """Fixations with their `true_state` and `true_area`, in two trials a person, and the labels."""
    rng = np.random.default_rng(seed)
    stay = stay_probabilities(rng, means, people, spread).ravel()
    state = two_state_paths(rng, np.repeat(stay, 2), length).ravel()
    area, names = rng.multinomial(1, LOOKS[state]).argmax(1), [f"{prefix}{n:02}" for n in range(len(stay))]
    fixations = pl.DataFrame(
        {
            "participant": np.repeat(names, 2 * length),
            "trial": np.tile(np.repeat(["1", "2"], length), len(stay)),
            "duration_ms": (np.where(state, 180, 420) * rng.lognormal(0, 0.15, len(state))).round(1),
            "x": (100 * area + rng.uniform(1, 89, len(state))).round(1),
            "y": rng.uniform(1, 89, len(state)).round(1),
            "pupil": rng.normal(3 + 0.2 * state, 0.3).round(3),
            "true_state": state,
            "true_area": np.array([*NAMES, "outside"])[area],
        }
    )
    return fixations, pl.DataFrame(
        {"participant": names, "label": np.repeat(["expert", "novice"], people), "stay": stay}
    )
