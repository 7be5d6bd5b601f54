"""People's transition counts: 40 people, 4 states and 200 transitions each, unless told otherwise."""

import numpy as np
from scipy.special import softmax


def logits_of(kind, rng, people=40, states=4):
    """Each person's, and their true strategy or position."""
    common, *apart = rng.normal(size=(4, states + 1, states))
    own = rng.normal(size=(people, states + 1, states))
    if kind == "one":
        return common + 0.5 * own, np.zeros(people, int)
    places = {
        "two": lambda: (np.arange(people) % 2)[:, None] - 0.5,
        "three": lambda: np.eye(3)[np.arange(people) % 3] * 0.7,
        "line": lambda: 0.5 * rng.normal(size=(people, 1)),
        "even line": lambda: rng.uniform(-1, 1, (people, 1)),
        "skewed line": lambda: 0.6 * rng.exponential(size=(people, 1)),
        "plane": lambda: 0.5 * rng.normal(size=(people, 2)),
    }[kind]()
    truth = places.argmax(1) if kind == "three" else places[:, 0]
    return common + np.tensordot(places, apart[: places.shape[1]], 1) + 0.4 * own, truth


def paths_of(rng, logits, length=200):
    rows, path = softmax(logits, -1).cumsum(-1), np.full((len(logits), length + 1), -1)
    for step in range(length):
        path[:, step + 1] = (rows[np.arange(len(rows)), path[:, step] + 1] < rng.random((len(rows), 1))).sum(
            1
        )
    return path[:, 1:]


def simulate_counts(kind, seed, people=40):
    rng = np.random.default_rng(seed)
    logits, truth = logits_of(kind, rng, people)
    paths, counts = paths_of(rng, logits), np.zeros(logits.shape, int)
    np.add.at(counts, (np.arange(people)[:, None], np.pad(paths[:, :-1] + 1, [(0, 0), (1, 0)]), paths), 1)
    return counts, truth
