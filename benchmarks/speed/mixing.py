"""The time to the ablation's states, and effective draws of the log density."""

import sys
from pathlib import Path

import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size
from timing import seconds
from workloads import Chain

from gazezoo.inference import SMS, Beam
from gazezoo.models import PhaseHMM

sys.path.append(str(Path(__file__).parents[1]))
from ablation import ROOM, SAMPLERS, START, judge, simulate

CHAINS, PATIENCE, MOST_SECONDS, DRAWS = 5, 20, 20, 1000


def chain_of(seed, sampler, **settings):
    data, *truth = simulate(np.random.default_rng(seed))
    kernel = sampler(PhaseHMM.for_data(data, 1, preset="published"), **{"start": START} | settings)
    seconds(Chain(kernel, data, jax.random.key(seed)))  # Compiles.
    return Chain(kernel, data, jax.random.key(seed)), truth


def time_to_the_states(name, seed, limit):
    """Seconds of sampling until the states are right, or inf."""
    (chain, truth), spent = chain_of(seed, SAMPLERS[name][0], capacity=SAMPLERS[name][1]), 0.0
    while spent < limit:
        # The slow starters are judged every fifth sweep, because judging takes longer than their sweep.
        spent += sum(seconds(chain) for _ in range(1 if name == "SMS" else 5))
        if judge(jax.device_get(chain.state.chain.labels), *truth)[2]:
            return spent
    return np.inf


def effective_rate(chain):
    """The mean seconds of the next sweeps, and their effective draws of the log density a second."""
    spent, trace = zip(
        *((seconds(chain), float(chain.state.z["log_density"])) for _ in range(DRAWS)), strict=True
    )
    return np.mean(spent), effective_sample_size(np.array([trace])) / sum(spent)


def main():
    times = [time_to_the_states("SMS", seed, MOST_SECONDS) for seed in range(CHAINS)]
    print(f"SMS finds the states in {', '.join(f'{time:.2f}' for time in times)} s.")
    for name in ("Beam", "Blocked"):
        theirs = [
            time_to_the_states(name, seed, PATIENCE * min(own, MOST_SECONDS))
            for seed, own in enumerate(times)
        ]
        print(
            f"{name}, given {PATIENCE} times as long: {np.isfinite(theirs).sum()} of {CHAINS} chains.",
            flush=True,
        )

    settled, _ = chain_of(0, SMS, capacity=ROOM)
    for _ in range(200):
        settled()
    print("\n| Sampler, from a settled chain | A sweep | Effective draws a second |\n|---|---|---|")
    for name, sampler, settings in (
        ("SMS", SMS, {}),
        ("Beam", Beam, {}),
        ("Beam, slice_cap=1", Beam, {"slice_cap": 1.0}),
    ):
        chain, _ = chain_of(0, sampler, capacity=ROOM, start=settled.state.chain, **settings)
        # One rare excursion can cut a run's effective size tenfold, so this is a median of several.
        sweep, rate = np.median([effective_rate(chain) for _ in range(CHAINS)], 0)
        print(f"| {name} | {1e3 * sweep:.1f} ms | {rate:.0f} |", flush=True)
