"""How many states the three infinite HMMs find at their defaults, as one sequence grows. The truth is 3.

python benchmarks/number_of_states.py [--steps N ...] [--models NAME ...] [--chains N] [--sweeps N] ...
"""

import argparse
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo import models

MEANS, NOISE, STAY = np.array([[3, 0], [-3, 0], [0, 4]]), 0.5, 0.9


def simulate(steps, seed):
    """The points of one sequence, and their true states."""
    rng = np.random.default_rng(seed)
    truth = (rng.integers(1, len(MEANS), steps) * (rng.random(steps) > STAY)).cumsum() % len(MEANS)
    return MEANS[truth] + NOISE * rng.normal(size=(steps, 2)), truth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[1000, 30_000, 200_000])
    parser.add_argument("--models", nargs="+", default=["StickyHMM", "InfiniteHMM", "NestedHMM"])
    for name, default in {"chains": 4, "sweeps": None, "warmup": None, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    schedule = {"num_chains": options.chains, "num_sweeps": options.sweeps, "num_warmup": options.warmup}
    for steps in options.steps:
        points, truth = simulate(steps, options.seed)
        for name in options.models:
            began = time.process_time()
            fit = gazezoo.fit(getattr(models, name), points, seed=options.seed, progress=False, **schedule)
            found = fit._run.traces["num_states"][:, fit.settings["num_warmup"] :]
            sizes = np.bincount(fit.steps["state"])[1:].tolist()
            print(
                f"{name}, {steps:,} steps: {fit.summary['n_states']} states of {sizes} steps, "
                f"ARI {adjusted_rand_score(truth, fit.steps['state']):.3f}, "
                f"each chain's share of draws with 3 states {(found == 3).mean(1).round(2).tolist()}, "
                f"{fit.settings['num_sweeps']} sweeps in {time.process_time() - began:.0f} CPU seconds",
                flush=True,
            )


if __name__ == "__main__":
    main()
