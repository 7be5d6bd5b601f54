"""Which structure and start find known states in sequences of areas of interest.

python benchmarks/area_states.py [--studies N] [--sweeps N]
"""

import argparse
import itertools
import time

import jax
import numpy as np
from sklearn.metrics import adjusted_rand_score

from gazezoo.inference import SMS, Beam, Start, run_chains
from gazezoo.models import Capacity, PhaseHMM, Sequences

TRIALS, LENGTH, STATES, AREAS = 30, 60, 3, 8
TRUTHS = {
    "lasting states": 0.85 * np.eye(STATES) + 0.05,
    "a cycle": 0.3 * np.eye(STATES) + 0.64 * np.roll(np.eye(STATES), 1, 1) + 0.02,
}
CANDIDATES = {"beam, one component": (Beam, {"component_concentration": None}), "sms, mixtures": (SMS, {})}


def simulate(rng, transitions):
    """Each state favours two or three areas, and looks at any of them a tenth of the time."""
    favoured = np.arange(AREAS) % STATES == np.arange(STATES)[:, None]
    weights = favoured * rng.uniform(0.5, 1.5, favoured.shape)
    looks = 0.9 * weights / weights.sum(1, keepdims=True) + 0.1 / AREAS
    state = np.empty((2 * TRIALS, LENGTH), int)
    state[:, 0] = rng.integers(STATES, size=len(state))
    for step in range(1, LENGTH):
        state[:, step] = rng.multinomial(1, transitions[state[:, step - 1]]).argmax(-1)
    train, test = np.split(rng.multinomial(1, looks[state]).argmax(-1)[..., None], 2)
    return Sequences.from_arrays(train), Sequences.from_arrays(test), state[:TRIALS].ravel()


def run(kernel, settings, start, transitions, seed, sweeps):
    train, test, truth = simulate(np.random.default_rng(seed), transitions)
    model = PhaseHMM.for_data(train, 1, emissions="categorical", num_categories=AREAS, **settings)
    sampler = kernel(model, start=Start(states_by=start), capacity=Capacity(states=20, components=12))
    chain = run_chains(jax.random.key(seed)[None], sampler, train, num_warmup=sweeps)
    (draw,) = next(itertools.islice(chain, sweeps, None)).draws
    state = np.asarray(draw.labels.state)
    score = float(model.log_likelihood(draw.parameters, test).sum()) / test.num_steps
    return adjusted_rand_score(truth, state), len(np.unique(state)), score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=3)
    parser.add_argument("--sweeps", type=int, default=300)
    arguments = parser.parse_args()
    print("Adjusted Rand index / states / held-out score of a step, for", " and ".join(TRUTHS))
    for (name, candidate), start in itertools.product(CANDIDATES.items(), ("kmeans", "random")):
        began, cells = time.process_time(), []
        for truth in TRUTHS.values():
            found = [run(*candidate, start, truth, n, arguments.sweeps) for n in range(arguments.studies)]
            cells.append("{:.2f} / {:.1f} / {:.3f}".format(*np.mean(found, axis=0)))
        print(f"{name:22}{start:8}", *cells, f"{time.process_time() - began:.0f} s", sep="   ", flush=True)


if __name__ == "__main__":
    main()
