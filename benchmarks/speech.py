"""Words that follow gaze, on spoken descriptions and on reading aloud.

python benchmarks/speech.py DATA_FOLDER [PART ...]. It prints the tables of the manual's validation.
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


def swapped(fixations, seed):
    """Every trial gets the fixations of a random other one, stretched to the length of its own."""
    names, end = ["participant", "trial", "stimulus"], (pl.col("onset_ms") + pl.col("duration_ms")).max()
    trials = fixations.group_by(names, maintain_order=True).agg(end=end)
    others = trials[np.random.default_rng(seed).permutation(len(trials))].rename(lambda name: f"new {name}")
    return fixations.join(trials.hstack(others), on=names).select(
        *(pl.col(f"new {name}").alias(name) for name in names),
        pl.col("onset_ms", "duration_ms") * pl.col("new end") / pl.col("end"),
        "aoi",
    )


def leads(data):
    fixations, words = descriptions(data)
    for name, gaze in (("Their own gaze", fixations), ("Gaze swapped between trials", swapped(fixations, 0))):
        print(f"{name}:\n{gazezoo.find_gaze_lead(align(gaze, words, area_column='aoi'))}\n", flush=True)


def reading(data):
    folder = data / "oral_reading"
    study = align(folder / "fixations.csv", folder / "words.csv", aois=folder / "areas.csv")
    print(gazezoo.find_gaze_lead(study, range(-400, 1600, 200)))


def together(data, save=None):
    """Every fit holds out the same speakers."""
    fixations, words = descriptions(data)
    studies = {
        "both, with a lead of 1,000 ms": align(fixations, words, area_column="aoi", gaze_lead_ms=1000),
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
            summary.get("heldout_gain_from_gaze_in_model", ""),
            flush=True,
        )
        if save:
            fit.save(Path(save) / str(len(scores)))
    spoken = words.join(held, on=["participant", "trial"]).group_by("participant").len().sort("participant")
    for name in list(studies)[:2]:
        gain = ((scores[name] - scores["gaze alone"] - scores["words alone"]) / spoken["len"]).to_numpy()
        error = gain.std(ddof=1) / np.sqrt(len(gain))
        print(f"Over the two fits apart, {name}: {gain.mean():+.3f} a word (SE {error:.3f} across speakers).")


PARTS = {part.__name__: part for part in (leads, reading, together)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", gazezoo.GazezooWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
