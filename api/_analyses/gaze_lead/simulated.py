"""A simulated study in which people name what they looked at a little earlier."""

import itertools

import numpy as np
import polars as pl

_THINGS = {"sky": "clouds grey", "boat": "sail mast", "tree": "leaves trunk", "house": "roof door"}
_FILLERS = ["a", "the", "and", "there", "is", "with", "some", "then"]
_CORNERS, _SIZE = np.array([[0, 0], [0, 400], [600, 0], [600, 400]]), np.array([600, 400])
_FIXATIONS, _WORDS = 50, 24


def simulate_naming(
    seed: int, span_ms: float = 800, spread_ms: float = 200, between_ms: float = 100, people: int = 10
) -> dict[str, pl.DataFrame]:
    """Return `fixations`, `words` and `areas`. Half of the words name the look at a normal lag."""
    rng, fixations, words = np.random.default_rng(seed), [], []
    spans, nouns = rng.normal(span_ms, between_ms, people), np.array([x.split() for x in _THINGS.values()])
    for person, trial in itertools.product(range(people), range(1, 5)):
        names = {"participant": f"p{person + 1:02}", "trial": trial, "stimulus": "harbour"}
        duration = rng.integers(150, 450, _FIXATIONS)
        area = (rng.integers(1, 4, _FIXATIONS) * (rng.random(_FIXATIONS) < 0.5)).cumsum() % 4
        onset, (x, y) = (
            duration.cumsum() - duration,
            (_CORNERS[area] + _SIZE * rng.beta(6, 6, (len(area), 2))).T,
        )
        fixations.append(pl.DataFrame(names | {"onset_ms": onset, "duration_ms": duration, "x": x, "y": y}))
        said = np.sort(rng.integers(1500, onset[-1], _WORDS))
        looked = area[
            np.searchsorted(onset[1:], said - rng.normal(spans[person], spread_ms, _WORDS), "right")
        ]
        word = nouns[looked, rng.integers(2, size=_WORDS)]
        word = np.where(rng.random(_WORDS) < 0.5, word, rng.choice(_FILLERS, _WORDS))
        words.append(pl.DataFrame(names | {"onset_ms": said, "word": word}))
    areas = pl.DataFrame(
        np.hstack([_CORNERS, _CORNERS + _SIZE]), ["left", "top", "right", "bottom"], orient="row"
    )
    tables = {"fixations": pl.concat(fixations), "words": pl.concat(words)}
    return tables | {"areas": areas.with_columns(area=pl.Series(list(_THINGS)))}
