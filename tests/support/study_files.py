"""The files that the manual's examples name, from a small simulated study."""

import shutil

import polars as pl

from gazezoo._phases.simulated import simulate_study
from support import exports


def _asc(fixations):
    lines = ["** CONVERTED FROM p.edf using edfapi 4.2", "MSG\t0 DISPLAY_COORDS 0 0 1919 1079"]
    lines += [
        "MSG\t0 TRIALID 1",
        f"MSG\t0 !V IMGLOAD FILL {fixations['stimulus'][0]}.png",
    ]
    lines += ["START\t0 \tRIGHT\tEVENTS", "EVENTS\tGAZE\tRIGHT\tRATE\t1000.00"]
    for onset, duration, x, y in fixations.select("onset_ms", "duration_ms", "x", "y").iter_rows():
        first, last = round(onset), round(onset + duration)
        lines += [f"SFIX R   {first}", f"EFIX R   {first}\t{last}\t{last - first + 1}\t{x:.1f}\t{y:.1f}\t900"]
    return "\n".join([*lines, f"END\t{last + 1} \tEVENTS\tRES\t35.00\t35.00\n"])


def write_study(folder, saved_runs):
    fixations, words = simulate_study(seed=0, participants=3, stimuli=6)
    for (person, trial), own in fixations.partition_by("participant", "trial", as_dict=True).items():
        name = f"{person}_{trial}"  # Each file names its own participant.
        said = words.filter(participant=person, trial=trial).select("onset_ms", "word").rows()
        tier = {"words": [(onset, onset + 20, word) for onset, word in said]}
        for gaze, speech in [("gaze", "speech"), ("new", "new-speech")][: 1 + (person == "p01")]:
            exports.put(folder / gaze / f"{name}.asc", _asc(own))
            exports.put(folder / speech / f"{name}.TextGrid", exports.textgrid(tier))
    trials = fixations.select(
        pl.format("{}_{}", "participant", "trial").alias("participant"), pl.lit(1).alias("trial"), "stimulus"
    )
    trials = trials.unique(maintain_order=True)
    trials.with_columns(
        correctness=pl.int_range(pl.len()) // 6 % 2, rating=pl.int_range(pl.len()) / 3
    ).write_csv(folder / "trials.csv")
    exports.sample_frame().write_csv(folder / "samples.csv")
    for run, kind in (("gazezoo-demo/phases", "phases"), ("other-run", "expertise")):
        shutil.copytree(saved_runs / kind, folder / run)
