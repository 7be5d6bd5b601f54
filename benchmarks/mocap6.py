"""The autoregressive sticky HMM against the Gaussian one, on six recordings of people exercising.

GAZEZOO_DATA=FOLDER python benchmarks/mocap6.py [--sweeps N] [--chains N] [--folds N] [--start-states N]

With --fixed N, it fits an autoregressive HMM and HSMM of so many states instead, at the defaults of `fit`.

The folder holds mocap6/, as github.com/bnpy/bnpy has it under bnpy/datasets.
"""

import argparse
import os
from pathlib import Path

import jax
import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from sklearn.metrics.cluster import contingency_matrix

import gazezoo
from gazezoo.inference import Beam, Start, run_chains
from gazezoo.models import HMM, HSMM, Sequences, StickyHMM

DRAWS, APART = 10, 10


def read(folder):
    """Each recording's channels, and every step's exercise."""
    keys = ["seq_id", "tstep_id"]
    sensors, actions = (pl.read_csv(folder / f"{name}_per_tstep.csv") for name in ("sensor_data", "actions"))
    table = sensors.join(actions, keys, validate="1:1").sort(keys)
    recordings = [part.drop(*keys, "action_name").to_numpy() for part in table.partition_by("seq_id")]
    return recordings, table["action_name"].to_numpy()


def hamming(states, exercises):
    """The share of steps that are wrong under the best one-to-one matching."""
    counts = contingency_matrix(exercises, states)
    return 1 - counts[linear_sum_assignment(counts, maximize=True)].sum() / len(states)


def score(model, draws, data):
    """The log of each sequence's mean probability under the draws, summed."""
    each = [model.log_likelihood(draw.parameters, data) for draw in draws]
    return float((logsumexp(each, 0) - np.log(len(draws))).sum())


def fit(recordings, emissions, options):
    """The model, and each chain's training score a step and last draws, with the best chain first."""
    data = Sequences.from_arrays(recordings)
    model = StickyHMM.for_data(data, emissions=emissions)
    kernel, key = Beam(model, start=Start(states=options.start_states)), jax.random.key(options.seed)
    kept = range(options.sweeps, 0, -APART)[:DRAWS]
    sweeps = run_chains(key, kernel, data, num_chains=options.chains, num_sweeps=options.sweeps)
    chains = zip(*(sweep.draws for sweep in sweeps if sweep.number in kept), strict=True)
    scored = [(score(model, draws, data) / data.num_steps, draws) for draws in chains]
    return model, sorted(scored, key=lambda chain: -chain[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"sweeps": 300, "chains": 4, "folds": 3, "start-states": Start().states}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--emissions", nargs="+", default=["gaussian", "autoregressive"])
    parser.add_argument("--fixed", type=int)
    options = parser.parse_args()
    folder = Path(os.environ.get("GAZEZOO_DATA", "")) / "mocap6"
    if not folder.is_dir():
        parser.error("Set GAZEZOO_DATA to the folder that holds mocap6.")
    recordings, exercises = read(folder)

    for kind in (HMM, HSMM) if options.fixed else ():
        given = {"num_states": options.fixed, "num_chains": options.chains, "seed": options.seed}
        states = gazezoo.fit(kind, recordings, emissions="autoregressive", **given).steps["state"]
        print(f"{kind.__name__}: Hamming distance {hamming(states, exercises):.3f}", flush=True)
    for emissions in () if options.fixed else options.emissions:
        for training, draws in fit(recordings, emissions, options)[1]:
            states = np.asarray(draws[-1].labels.state)
            print(
                f"{emissions}: training score {training:.2f} a step, {len(set(states))} states, "
                f"Hamming distance {hamming(states, exercises):.3f}",
                flush=True,
            )
        totals = []
        for fold in range(options.folds):
            train = [one for at, one in enumerate(recordings) if at % options.folds != fold]
            test = Sequences.from_arrays(recordings[fold :: options.folds])
            model, ((_, draws), *_) = fit(train, emissions, options)
            totals.append(score(model, draws, test))
            print(f"{emissions}: fold {fold}, held-out score {totals[-1] / test.num_steps:.2f}", flush=True)
        if totals:
            print(f"{emissions}: held-out score {sum(totals) / len(exercises):.2f} a step", flush=True)


if __name__ == "__main__":
    main()
