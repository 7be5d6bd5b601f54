"""Accuracy / AUC / log loss of the nested protocol's methods, on simulated studies and on one of yours.

python benchmarks/expertise_methods.py [FIXATIONS LABELS] [--studies N]
"""

import argparse

import numpy as np
import polars as pl

from gazezoo._expertise import measures
from gazezoo._expertise.baselines import baseline_scores
from gazezoo._expertise.cohort import gather, label_by_participant
from gazezoo._expertise.cross_validate import INNER, OUTER, stream
from gazezoo._expertise.protocol import Protocol
from gazezoo._expertise.settings import resolve_settings
from gazezoo._expertise.simulate import simulate_expertise
from gazezoo.features._read import read_fixations, read_labels
from gazezoo.features._scanpath_events import BUILT_IN, with_gaze_shifts

METHODS = {
    "gibbs (default)": {},
    "mrvm1, average": {"method": "mrvm1"},
    "mrvm1, best": {"method": "mrvm1", "combine": "best"},
}


def two_strategies(seed):
    """Half the experts make longer gaze shifts than the novices, and half shorter."""
    parts = []
    for number, (effect, count, group) in enumerate(
        [(5, 10, "expert"), (-5, 11, "expert"), (0, 21, "novice")]
    ):
        fixations, labels = simulate_expertise(count, count, effect=(effect, 0, 0), seed=3 * seed + number)
        part = fixations.join(
            labels.filter(pl.col("label") == group), on="participant", maintain_order="left"
        )
        parts.append(part.with_columns(pl.col("participant") + f"-{number}"))
    return pl.concat(parts), pl.concat(parts).select("participant", "label").unique()


SIMULATED = {
    "all sources": lambda seed: simulate_expertise(effect=1, seed=seed),
    "duration only": lambda seed: simulate_expertise(effect=(0, 0, 2), seed=seed),
    "two strategies": two_strategies,
}


def evaluate(fixations, labels, seed):
    """The headline and baselines of `gazezoo expertise --seed`, without its tables and permutations."""
    cohort = gather(
        with_gaze_shifts(fixations), label_by_participant(labels, "label"), list(BUILT_IN.values())
    )
    y = cohort.labels
    protocols = [Protocol(resolve_settings(**one), cohort.events, np.bincount(y)) for one in METHODS.values()]
    scores, first = np.zeros((len(protocols) + 2, len(y), len(cohort.classes))), protocols[0]
    for fold, (train, test) in enumerate(first.outer_splits(stream(seed, OUTER, 0, 0), y)):
        identity = seed, INNER, 0, 0, fold
        ours = [one.predict(stream(*identity), [one.headline], train, y)[0] for one in protocols]
        plain = baseline_scores(first.fitter, train, first.inner_splits(stream(*identity), train, y), y)
        scores[:, test] = np.array([*ours, *plain])[:, test]
    losses = [*(measures.log_loss(y, p) for p in scores[:-1]), np.nan]
    summaries = [measures.summarize(y, p) for p in scores]
    return [[one["accuracy"], one["auc"], loss] for one, loss in zip(summaries, losses, strict=True)]


def report(title, found):
    print(title)
    for name, means in zip([*METHODS, "logistic", "tuned SVM"], np.mean(found, axis=0), strict=True):
        print(f"  {name:16}", " / ".join(f"{mean:.3f}" for mean in means), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--studies", type=int, default=12)
    arguments = parser.parse_args()
    if arguments.files:
        tables = read_fixations(arguments.files[0]), read_labels(arguments.files[1])
        report(f"{arguments.files[0]}, 5 seeds", [evaluate(*tables, seed) for seed in range(5)])
    for name, simulate in SIMULATED.items():
        report(name, [evaluate(*simulate(seed), seed) for seed in range(arguments.studies)])


if __name__ == "__main__":
    main()
