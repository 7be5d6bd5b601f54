"""The comparison's false claims, power and cost, and whom the check of quality names, on real recordings.

python benchmarks/designs.py DATA RUN [nulls] [power] [cost] [quality] [STUDIES]

DATA holds the folders taskvis, readers and copco. RUN is a fit to taskvis, which is made if it is not there.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import gazezoo
from gazezoo._analyses.compare.design import plan
from gazezoo._analyses.compare.effects import effect_table
from gazezoo._people.measures import Measured, measure_trials, numbered
from gazezoo.features import align, read_fixations
from gazezoo.features._quality import screen


def fitted(data, run):
    if not Path(run).exists():
        fixations = read_fixations(data / "taskvis/fixations.csv.gz")
        study = align(
            fixations, group_by="participant", exclude=fixations["participant"].unique().sort()[24:]
        )
        short = {"num_chains": 1, "num_sweeps": 200, "num_warmup": 120, "num_draws": 40, "num_starts": 1}
        gazezoo.fit_phases(study, 1, num_states=3, **short).save(run)
    return gazezoo.load(run)


def labelled(rng, trials, people, stimuli):
    """Null labels for the trials of so many people and stimuli, drawn at random."""
    ranks = (numbered(trials.select(name))[1] for name in ("participant", "stimulus"))
    person, stimulus = (rng.permutation(own.max() + 1)[own] for own in ranks)
    columns = {
        "kind": stimulus % 2,
        "group": person % 2,
        "condition": (person + stimulus) % 2,
        "task": (person + stimulus) % 3,
        "few_people": 1 * (person < 4),
        "few_stimuli": 1 * (stimulus < 3),
        "rare": 1 * (stimulus == person),
        "shuffled": rng.integers(2, size=len(trials)),
        "age": rng.lognormal(0, 0.5, person.max() + 1)[person],
        "rating": rng.normal(size=len(trials)),
    }
    table = trials.select("participant", "trial", "stimulus").with_columns(**columns)
    return table.with_columns(held_out=(person >= people) | (stimulus >= stimuli))


def compared(labels, formula, measured, adjust=None):
    return effect_table(plan(labels, [labels], formula, adjust, None), measured)


def nulls(fit, studies):
    rng, measured = np.random.default_rng(0), measure_trials(fit)
    rows = [
        (x, *size, None) for x in ("kind", "group", "condition", "group*kind") for size in ((24, 30), (10, 8))
    ]
    rows += [(x, *size, "stimulus") for x in ("condition", "shuffled") for size in ((24, 30), (10, 8))]
    rows += [("group", 6, 30, None), ("group", 6, 1, None)]
    rows += [(x, 24, 30, None) for x in ("task", "few_people", "few_stimuli", "rare", "age", "rating")]
    print(
        f"{len(measured.single)} measures. Formula, people, stimuli, covariate: claims, intervals that miss 0"
    )
    for formula, people, stimuli, adjust in rows:
        claims, misses = [], []
        while len(claims) < studies:
            try:
                effects = compared(labelled(rng, fit.trials, people, stimuli), formula, measured, adjust)
            except gazezoo.InputError:  # Missing trials left a group with one person.
                continue
            claims.append((effects["term_p_adjusted"] <= 0.05).any())
            misses.extend(effects["low"] * effects["high"] > 0)
        print(formula, people, stimuli, adjust, f"{np.mean(claims):.3f} {np.mean(misses):.3f}", flush=True)


def twelve(measured):
    """The three shares and the nine transitions, each as a plain share of its trial."""
    found = {one: x for one, x in measured.single.items() if one.measure == "share"}
    moves = {
        one: np.nan_to_num(x) * measured.counts[one] for one, x in measured.single.items() if one.to_state
    }
    total = sum(moves.values())
    return Measured(found | {one: x / np.where(total > 0, total, np.nan) for one, x in moves.items()}, {})


def power(fit, studies):
    """A random measure gains 0.6 standard deviations on one kind of stimulus, or in one cell of four."""
    rng, every = np.random.default_rng(1), measure_trials(fit)
    for name, measured in (("12 measures", twelve(every)), ("all measures", every)):
        for formula, term in (("kind", "kind"), ("group*kind", "group:kind")):
            found = []
            for _ in range(studies):
                labels, one = (
                    labelled(rng, fit.trials, 24, 30),
                    list(measured.single)[rng.integers(len(measured.single))],
                )
                where, values = labels.select(term.split(":")).to_numpy().all(1), measured.single[one]
                planted = measured._replace(
                    single=measured.single | {one: values + 0.6 * np.nanstd(values) * where}
                )
                tests = compared(labels, formula, planted).filter(pl.col("p_adjusted") <= 0.05, term=term)
                found.append(one in map(one.of, tests.to_dicts()))
            print(f"{name}, {term}: found in {np.mean(found):.3f}", flush=True)


def cost(fit, _):
    rng, measured = np.random.default_rng(2), measure_trials(fit)
    for grown in (["stimulus"], ["stimulus", "participant"]):
        for copies in (1, 10, 100):
            names = [pl.format("{}-{}", name, "copy").alias(name) for name in ("trial", *grown)]
            trials = pl.DataFrame({"copy": range(copies)}).join(fit.trials, how="cross").with_columns(names)
            labels = labelled(rng, trials, np.inf, np.inf)
            tiled = Measured(*({one: np.tile(x, copies) for one, x in part.items()} for part in measured))
            start = time.process_time()
            compared(labels, "condition", tiled, "stimulus")
            print(f"{len(trials):,} trials, more of {grown}: {time.process_time() - start:.2f} s")


def quality(data):
    rng = np.random.default_rng(3)
    for name in ("readers", "copco", "taskvis"):
        fixations = read_fixations(next((data / name).glob("fixations.csv*")))
        table = screen({"fixations": fixations})[1]
        print(
            f"{name}: {table['caution'].count()} of {len(table)}",
            table["participant", "caution"].drop_nulls().rows(),
        )
        found = []
        for number in range(10):
            people, axis = rng.choice(table["participant"], 2, replace=False).tolist(), "xy"[number % 2]
            is_lost = (pl.col("participant") == people[0]) & pl.Series(rng.random(len(fixations)) < 0.5)
            spoiled = fixations.with_columns(pl.col(axis) + 400 * (pl.col("participant") == people[1]))
            spoiled = spoiled.with_columns(pl.col("x", "y") * ~is_lost)
            named = screen({"fixations": spoiled})[1].drop_nulls("caution")["participant"]
            found.append([one in named for one in people])
        print("Of 10 with half their fixations at (0, 0), and 10 moved by 400 px, it names", np.sum(found, 0))


if __name__ == "__main__":
    data, run, *parts = sys.argv[1:]
    studies = int(parts.pop()) if parts and parts[-1].isdigit() else 200
    warnings.simplefilter("ignore", gazezoo.GazezooWarning)
    with threadpool_limits(1):
        for part in parts or ("nulls", "power", "cost", "quality"):
            quality(Path(data)) if part == "quality" else globals()[part](fitted(Path(data), run), studies)
