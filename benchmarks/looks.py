"""Which look a word refers to, on spoken descriptions, reading aloud, listening and simulations.

python benchmarks/looks.py DATA_FOLDER [PART ...]. It prints the figures of the manual's validation.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import gazezoo
from gazezoo._analyses.gaze_lead.simulated import simulate_naming
from gazezoo.features import align, read_fixations

TRIAL = ["participant", "trial"]


def analyse(name, study, **options):
    began, used = time.perf_counter(), time.process_time()
    lead = gazezoo.find_gaze_lead(study, progress=False, **options)
    seconds = f"{time.process_time() - used:.0f} s of CPU, {time.perf_counter() - began:.0f} s in all"
    print(f"{name} ({seconds}):\n{lead}\n{lead.summary}\n", flush=True)
    return lead


def didec(data, change=lambda fixations: fixations):
    fixations = read_fixations(data / "didec/fixations.csv.gz", area_column="aoi")
    return align(change(fixations), data / "didec/words.csv.gz", area_column="aoi")


def speakers(data):
    return analyse("DIDEC, speakers held out", didec(data))


def photographs(data):
    return analyse("DIDEC, photographs held out", didec(data), holdout_by="stimulus")


def swap(fixations):
    """Every trial gets the fixations of the next speaker of its photograph, stretched to its own length."""
    end = (pl.col("onset_ms") + pl.col("duration_ms")).max()
    trials = fixations.group_by(*TRIAL, "stimulus", maintain_order=True).agg(end=end)
    trials = trials.sample(fraction=1, shuffle=True, seed=0)
    others = pl.col(*TRIAL, "end").gather((pl.int_range(pl.len()) + 1) % pl.len()).over("stimulus")
    return fixations.join(trials.with_columns(others.name.prefix("new ")), on=[*TRIAL, "stimulus"]).select(
        *(pl.col(f"new {name}").alias(name) for name in TRIAL),
        pl.col("onset_ms", "duration_ms") * pl.col("new end") / pl.col("end"),
        "stimulus",
        "aoi",
    )


def swapped(data):
    return analyse("DIDEC, with gaze swapped beforehand", didec(data, swap))


def on_lines(fixations, boxes):
    """Move each fixation to a line by warping the scanpath onto the text, without the speech."""
    boxes = boxes.filter(stimulus=fixations["stimulus"][0])
    centres = (boxes["left", "top"].to_numpy() + boxes["right", "bottom"].to_numpy()) / 2
    distance = np.linalg.norm(fixations["x", "y"].to_numpy()[:, None] - centres, axis=-1)
    cost = np.full(np.add(distance.shape, 1), np.inf)
    cost[0, 0] = 0
    for i, j in np.ndindex(distance.shape):
        cost[i + 1, j + 1] = distance[i, j] + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    (i, j), lines = distance.shape, [[] for _ in distance]
    while i and j:
        lines[i - 1].append(centres[j - 1, 1])
        i, j = min([(i - 1, j - 1), (i - 1, j), (i, j - 1)], key=cost.__getitem__)
    return fixations.with_columns(y=pl.Series([max(own, key=own.count) for own in lines]))


def reading(data):
    """A look is right if it falls on the very word that is said, and not on another that is spelled alike."""
    names = ("fixations", "words", "areas")
    fixations, words, boxes = (pl.read_csv(data / f"oral_reading/{name}.csv") for name in names)
    fixations = pl.concat(on_lines(one, boxes) for one in fixations.partition_by(TRIAL)).drop("valid")
    inside = pl.col("x").is_between("left", "right", "left"), pl.col("y").is_between("top", "bottom")
    looked = (
        fixations.join(boxes, on="stimulus").filter(*inside).select(*TRIAL, "onset_ms", seen="text_index")
    )
    looked = fixations.join(looked, on=[*TRIAL, "onset_ms"], how="left").select(*TRIAL, "onset_ms", "seen")
    looked, words = (
        one.with_columns(pl.col(TRIAL).cast(str), pl.col("onset_ms").cast(float)) for one in (looked, words)
    )

    def right(times):
        found = times.sort("onset_ms").join_asof(
            looked.sort("onset_ms"), on="onset_ms", by=TRIAL, check_sortedness=False
        )
        return found["seen"].eq_missing(found["text_index"]).mean()

    fixed = {lead: right(words.with_columns(pl.col("onset_ms") - lead)) for lead in range(0, 1500, 50)}
    print(f"The best fixed lead, {max(fixed, key=fixed.get)} ms, is right for {max(fixed.values()):.2f}.")
    for name, area in (("named areas", pl.col("text")), ("numbered areas", pl.format("w{}", "text_index"))):
        areas = boxes.select("stimulus", "left", "top", "right", "bottom", area=area)
        lead = analyse(f"Reading aloud, {name}", align(fixations, words, aois=areas))
        found = words.join(lead.looks, on=[*TRIAL, "onset_ms"]).with_columns(onset_ms="look_onset_ms")
        print(f"The right look for {right(found):.2f} of {len(found)} words.\n{lead.people}\n")


def listening(data):
    """The areas are the nine cells of the screen."""
    fixations = pl.read_csv(data / "refcoco_gaze/fixations.csv")
    column, row = ((pl.col(axis) * 3 // size).clip(0, 2) for axis, size in (("x", 1680), ("y", 1050)))
    cells = fixations.with_columns(cell=pl.format("cell {}", 3 * row + column))
    study = align(cells, data / "refcoco_gaze/words.csv", area_column="cell")
    for by in ("participant", "stimulus"):
        analyse(f"RefCOCO-Gaze, by {by}", study, holdout_by=by)


def simulations(_, count=40):
    """Each study has its own span, spread and scale between people. All have the same shapes."""
    rng, held = np.random.default_rng(0), 0
    for seed in range(count):
        span, spread, between = rng.uniform([300, 100, 0], [1500, 400, 200])
        tables = simulate_naming(seed, span, spread, between)
        study = align(tables["fixations"], tables["words"], aois=tables["areas"])
        summary = gazezoo.find_gaze_lead(study, seed=seed, progress=False).summary
        low, high = summary["gaze_lead_low_ms"], summary["gaze_lead_high_ms"]
        held += low is not None and low <= span <= high
        print(f"{span:.0f} ms: {low} to {high}, R-hat {summary['r_hat']:.2f}", flush=True)
    print(f"The 95% interval holds the span in {held} of {count} simulated studies.\n")


def unlinked(_, count=20):
    """The words of one simulated study, with the gaze of another."""
    claims = spans = 0
    for seed in range(count):
        tables, words = simulate_naming(seed), simulate_naming(count + seed)["words"]
        lead = gazezoo.find_gaze_lead(align(tables["fixations"], words, aois=tables["areas"]), progress=False)
        claims, spans = claims + (lead.summary["gain_low"] > 0), spans + (not lead.summary["withheld"])
    print(f"Of {count} studies with no link, {claims} claim one and {spans} give a span.\n")


PARTS = {x.__name__: x for x in (speakers, photographs, swapped, reading, listening, simulations, unlinked)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", gazezoo.GazezooWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
