"""The expertise study on published data, on studies with nothing to find, and at size.

python benchmarks/expertise.py DATA_FOLDER [PART ...]. It prints the tables of the manual's validation.
"""

import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import gazezoo
from gazezoo.features import read_fixations


def line(name, studies):
    """Accuracy / AUC of the RVM and the two baselines, as means over the studies."""
    rows = np.mean(
        [
            [(one.summary["accuracy"], one.summary["auc"]), *one.baselines["accuracy", "auc"][1:].rows()]
            for one in studies
        ],
        0,
    )
    first = studies[0].summary
    weights = first["source_weights"] or {"": np.nan}
    top = max(weights, key=weights.get)
    folds = [one for one in first.get("auc_by_fold", ()) if one is not None]
    print(
        f"| {name} | {first['n_rows']:,} | {' | '.join(f'{a:.3f} / {b:.3f}' for a, b in rows)} | "
        f"{top}, {weights[top]:.0%} | {first['p_permutation']} | mean of folds "
        f"{np.mean(folds or np.nan):.3f}",
        flush=True,
    )


def seeds(count, fixations, labels, **options):
    fixations = read_fixations(fixations)
    return [
        gazezoo.study_expertise(
            fixations, labels, seed=seed, **options | ({"permutations": 0} if seed else {})
        )
        for seed in range(count)
    ]


def charts(data):
    line("Tasks on charts", seeds(1, data / "taskvis/fixations.csv.gz", data / "taskvis/labels.csv"))


def paragraphs(data):
    table = pl.read_csv(data / "copco/eyebench_folds.csv.gz")
    sides = "train_train", "test_unseen_subject_seen_item"
    folds = [[table.filter(fold=fold, regime=side) for side in sides] for fold in range(4)]
    line(
        "Dyslexia, paragraphs",
        seeds(1, data / "copco/fixations.csv.gz", data / "copco/labels.csv", folds=folds),
    )


def people(data):
    line("Dyslexia, people", seeds(5, data / "copco/fixations.csv.gz", data / "copco/labels.csv"))


def readers(data):
    files = data / "readers/fixations.csv", data / "readers/participants.csv"
    line("Adult and child readers", seeds(5, *files))
    line("The same, three histograms", seeds(5, *files, search="small", permutations=0))
    files = data / "programmers/fixations.csv", data / "programmers/participants.csv"
    line("Programmers", seeds(1, *files))
    line("Programmers, extremes", seeds(1, *files, label="label_extreme"))


def trials(num_people, num_trials, length, seed, effect=0.0):
    """People differ strongly, both in their gaze and in how often their trials have each label."""
    rng, parts = np.random.default_rng(seed), []
    fixations, _ = gazezoo.simulate_expertise(
        num_people // 2, num_people // 2, effect=3, fixations_per_trial=num_trials * length // 3, seed=seed
    )
    for number, own in enumerate(fixations.partition_by("participant")):
        hard = rng.random(num_trials) < (0.8 if number < num_people // 2 else 0.2)
        trial = np.arange(len(own)) // length
        names = {
            "trial": trial.astype(str),
            "stimulus": trial.astype(str),
            "label": np.where(hard, "hard", "easy")[trial],
        }
        parts.append(
            own.drop("onset_ms").with_columns(pl.col("duration_ms") * (1 + effect * hard[trial]), **names)
        )
    table = pl.concat(parts)
    return table.drop("label"), table.select("participant", "trial", "label").unique()


def nulls(_):
    kinds = {
        "people": lambda seed: gazezoo.simulate_expertise(effect=0, seed=seed),
        "trials": lambda seed: trials(16, 9, 30, seed),
    }
    for name, simulate in kinds.items():
        found = [gazezoo.study_expertise(*simulate(seed), seed=seed).summary for seed in range(100)]
        claims, above = (
            sum(map(test, found))
            for test in (lambda s: s["p_permutation"] <= 0.05, lambda s: s["auc_low"] > 0.5)
        )
        print(
            f"Of 100 null studies of {name}, {claims} are significant; {above} have an AUC's interval "
            "above 0.5.",
            flush=True,
        )


def size(_):
    for name, tables in (
        ("200 people", gazezoo.simulate_expertise(100, 100)),
        ("5,000 trials", trials(100, 50, 75, 0, 0.1)),
    ):
        began = time.perf_counter()
        study = gazezoo.study_expertise(*tables)
        study.classify(tables[0].head(1000), without_evidence=True)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{name}: {time.perf_counter() - began:.0f} s with the test and the final fit, {peak:.1f} GB.")
        line(name, [study])


PARTS = {part.__name__: part for part in (charts, paragraphs, people, readers, nulls, size)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", gazezoo.GazezooWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
