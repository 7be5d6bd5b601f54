"""A simulated study in which people name what they looked at a little earlier."""

import numpy as np
import polars as pl

AREAS = np.array(["bird", "boat", "tree"])
NOUNS = np.array([["wing", "beak"], ["sail", "mast"], ["leaf", "bark"]])


def simulate(seed, lead_ms=800, people=8, stimuli=3, length=24, follows=0.8, prefix="p"):
    """Each stimulus draws looks and words to an area of its own, whether or not words follow looks."""
    rng, fixations, words = np.random.default_rng(seed), [], []
    for person, stimulus in np.ndindex(people, stimuli):
        names = {"participant": f"{prefix}{person}", "trial": str(stimulus), "stimulus": f"s{stimulus}"}
        chances, duration = np.roll([0.6, 0.2, 0.2], stimulus), rng.integers(200, 500, length)
        area, onset = rng.choice(3, length, p=chances), duration.cumsum() - duration
        said = np.sort(rng.integers(1500, onset[-1], length // 2))
        looked = area[np.searchsorted(onset, said - lead_ms, "right") - 1]
        named = np.where(rng.random(len(said)) < follows, looked, rng.choice(3, len(said), p=chances))
        fixations.append(
            pl.DataFrame(names | {"onset_ms": onset, "duration_ms": duration, "aoi": AREAS[area]})
        )
        words.append(
            pl.DataFrame(names | {"onset_ms": said, "word": NOUNS[named, rng.integers(2, size=len(said))]})
        )
    return pl.concat(fixations), pl.concat(words)
