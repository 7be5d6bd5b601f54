"""Whether gaze and words add to each other through the phases, on spoken descriptions.

python benchmarks/speech.py DATA_FOLDER. It prints a table of the manual's validation.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import gazezoo
from gazezoo.features import align, read_fixations, read_words


def descriptions(data):
    return read_fixations(data / "didec/fixations.csv.gz", area_column="aoi"), read_words(
        data / "didec/words.csv.gz"
    )


def together(data, save=None):
    """Every fit holds out the same speakers."""
    fixations, words = descriptions(data)
    studies = {
        "both": align(fixations, words, area_column="aoi"),
        "gaze alone": align(fixations, area_column="aoi"),
        "words alone": align(words=words),
    }
    print("| Fit | States | Topics | Held-out total | Of a word, without the gaze | Seconds |")
    scores = {}
    for name, study in studies.items():
        began = time.perf_counter()
        fit = gazezoo.fit_phases(study, num_chains=2, holdout=0.2, holdout_by="participant", progress=False)
        held, summary = fit.trials.filter("held_out"), fit.summary
        own = held.select("participant", "trial", score=pl.Series(fit.log_likelihood(fit._held_out)))
        scores[name] = own.group_by("participant").agg(pl.col("score").sum()).sort("participant")["score"]
        print(
            f"| {name} | {summary['n_states']} | {summary['n_topics']} | {scores[name].sum():,.0f} | "
            f"{summary['heldout_log_likelihood_per_word']} | {time.perf_counter() - began:.0f} |",
            flush=True,
        )
        if save:
            fit.save(Path(save) / str(len(scores)))
    spoken = words.join(held, on=["participant", "trial"]).group_by("participant").len().sort("participant")
    gain = ((scores["both"] - scores["gaze alone"] - scores["words alone"]) / spoken["len"]).to_numpy()
    error = gain.std(ddof=1) / np.sqrt(len(gain))
    print(f"Over the two fits apart: {gain.mean():+.3f} a word (SE {error:.3f} across speakers).")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gazezoo.GazezooWarning)
    together(Path(sys.argv[1]))
