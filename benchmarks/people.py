"""Comparisons and strategies, on the readers and on simulated people.

python benchmarks/people.py READERS_FOLDER RUN ..., where each run is a saved fit to the readers.
Without arguments it runs only the simulations, of known states. With `layouts` it fits simulated fixations on
five stimuli, and then seeks the strategies that they share.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from threadpoolctl import threadpool_limits

import gazezoo
from gazezoo._analyses.strategies.choice import DISTINCT, choose
from gazezoo._analyses.strategies.population import fit_groups
from gazezoo.features import align, read_labels

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.strategies import simulate_counts, simulate_study


def simulated():
    for kind in ("two", "three", "one", "line", "even line", "skewed line", "plane"):
        verdicts, agreement = Counter(), []
        for seed in range(20):
            (counts, truth), rng = simulate_counts(kind, seed), np.random.default_rng(seed)
            found = choose(rng, counts)
            verdicts[found.number if found.kind == DISTINCT else found.kind] += 1
            if kind in ("two", "three"):
                groups = fit_groups(rng, counts, found.number if found.kind == DISTINCT else 1)
                agreement.append(adjusted_rand_score(truth.astype(str), groups.membership(counts).argmax(1)))
        print(kind, dict(verdicts), f"median ARI {np.median(agreement):.2f}" if agreement else "", flush=True)


def layouts(studies=20):
    """Every fit has arrays of one shape, so the sampler compiles once."""
    quick = {"num_states": 4, "num_chains": 1, "num_starts": 2, "num_sweeps": 60, "num_warmup": 50}
    quick["progress"] = False
    for kind in ("one", "two"):
        claims, reliable, agreement = 0, 0, []
        for seed in range(studies):
            fixations, truth = simulate_study(kind, seed)
            fits = {
                name: gazezoo.fit_phases(align(own, features=["x", "y"], group_by="participant"), 1, **quick)
                for (name,), own in fixations.partition_by("stimulus", as_dict=True).items()
            }
            found = gazezoo.find_strategies(fits)
            claims += found.summary["finding"] == DISTINCT
            reliable += found.summary["differences_reliable"]
            agreement.append(adjusted_rand_score(truth.astype(str), found.people["strategy"]))
            print(kind, seed, found.summary["finding"], f"ARI {agreement[-1]:.2f}", flush=True)
        print(
            f"{kind}: strategies in {claims} of {studies}, reliable differences in {reliable}. "
            f"ARI: mean {np.mean(agreement):.2f}, median {np.median(agreement):.2f}"
        )


def readers(folder, run):
    fit, labels = gazezoo.load(run), read_labels(Path(folder) / "participants.csv")
    print(f"From {fit.settings['start']['states']} states:\n{gazezoo.compare_groups(fit, labels)}")
    strategies = gazezoo.find_strategies(fit, 2)
    both = strategies.people.join(labels, on="participant")
    match = ((both["strategy"] == 1) == (both["label"] == "adult")).mean()
    auc = roc_auc_score(both["label"], both["position"])
    print(
        f"{strategies}\nTwo match age for {max(match, 1 - match):.0%}. Position's AUC {max(auc, 1 - auc):.2f}"
    )
    rng = np.random.default_rng(0)
    for name, draw in (("shuffled", rng.permutation), ("random numeric", lambda x: rng.normal(size=len(x)))):
        tables = (labels.with_columns(label=pl.Series(draw(labels["label"].to_list()))) for _ in range(100))
        p = np.array([gazezoo.compare_groups(fit, table).summary["p_groups_differ"] for table in tables])
        print(f"Of 100 {name} labels, {(p <= 0.05).sum()} are significant.", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        for run in sys.argv[2:]:
            readers(sys.argv[1], run)
        if len(sys.argv) == 1:
            simulated()
        if sys.argv[1:] == ["layouts"]:
            layouts()
