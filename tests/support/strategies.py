"""People's transition counts: 40 people, 4 states and 200 transitions each, unless told otherwise."""

import numpy as np
import polars as pl
from scipy.special import softmax


def logits_of(kind, rng, people=40, states=4, places=None):
    """Each person's, and their true strategy or position. `places` may draw the positions instead."""
    common, *apart = rng.normal(size=(4, states + 1, states))
    own, rng = rng.normal(size=(people, states + 1, states)), places or rng
    if kind == "one":
        return common + 0.5 * own, np.zeros(people, int)
    places = {
        "two": lambda: (np.arange(people) % 2)[:, None] - 0.5,
        "two, shuffled": lambda: rng.permutation(np.arange(people) % 2)[:, None] - 0.5,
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


def counts_of(paths, states):
    counts = np.zeros((len(paths), states + 1, states), int)
    np.add.at(counts, (np.arange(len(paths))[:, None], np.pad(paths[:, :-1] + 1, [(0, 0), (1, 0)]), paths), 1)
    return counts


def simulate_counts(kind, seed, people=40):
    rng = np.random.default_rng(seed)
    logits, truth = logits_of(kind, rng, people)
    return counts_of(paths_of(rng, logits), 4), truth


def simulate_layouts(kind, seed, sizes=(3, 4, 5, 4, 3), people=40, length=40, seen=5):
    """Counts in layouts with so many states, which of their cells exist, and the truth.

    Each person sees `seen` layouts in a row, and is the same in all, unless the kind is "two, shuffled".
    """
    rng, size, each = np.random.default_rng(seed), max(sizes), []
    first = rng.integers(len(sizes), size=people)
    for at, states in enumerate(sizes):
        places = None if "shuffled" in kind else np.random.default_rng([seed, 1])
        logits, truth = logits_of(kind, rng, people, states, places)
        saw = (at - first) % len(sizes) < seen
        each.append(counts_of(paths_of(rng, logits, length), size) * saw[:, None, None])
    return np.concatenate(each, 1), np.arange(size) < np.repeat(sizes, size + 1)[:, None], truth


def simulate_study(kind, seed, people=40, layouts=5, states=4, length=25, prefix="p"):
    """Fixations on stimuli whose regions lie in different cells of a grid, and each person's true strategy.

    Each person misses one stimulus, and has two trials on every other.
    """
    rng, parts, names = np.random.default_rng(seed), [], np.array([f"{prefix}{n:02}" for n in range(people)])
    for layout in range(layouts):
        centres = 250 * np.column_stack(divmod(rng.permutation(9)[:states], 3)) + 150
        logits, truth = logits_of(kind, rng, people, states, np.random.default_rng([seed, 1]))
        saw = np.arange(people) // 2 % layouts != layout
        for trial in (2 * layout, 2 * layout + 1):
            region = paths_of(rng, logits[saw], length).ravel()
            x, y = (centres[region] + rng.normal(0, 40, (len(region), 2))).T
            keys = {"participant": names[saw].repeat(length), "trial": trial, "stimulus": f"s{layout}"}
            parts.append(pl.DataFrame(keys | {"x": x, "y": y}))
    return pl.concat(parts), truth
