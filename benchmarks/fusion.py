"""Do gaze and words together find phases that neither can find alone?

Four phases cross two word distributions with two gaze dynamics over the same four eye states. They
recur in random order, with random lengths. Usage: python benchmarks/fusion.py [STUDIES]
"""

import sys

import jax
import numpy as np
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo.inference import SMS, Start
from gazezoo.models import PhaseHMM, Sequences

SEQUENCES, STEPS, SHORTEST, LONGEST, VOCABULARY = 20, 250, 15, 60, 40
CENTRES = 2.0 * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
# Dwell in a state, or go round them in turn. Both visit the states equally often.
DYNAMICS = 0.05 + 0.8 * np.array([np.eye(4), np.roll(np.eye(4), 1, 1)])
START = Start(phases_by="random", topics=8)
SETTINGS = {"anchor_ends": False}


def simulate(rng):
    lexicons = rng.dirichlet(np.full(VOCABULARY, 0.5), 2)
    phase, state = np.zeros((2, SEQUENCES, STEPS), int)
    for phases, states in zip(phase, state, strict=True):
        order = (rng.integers(4) + rng.integers(1, 4, STEPS).cumsum()) % 4
        phases[:] = np.repeat(order, rng.integers(SHORTEST, LONGEST + 1, STEPS))[:STEPS]
        states[0] = rng.integers(4)
        for step in range(1, STEPS):
            states[step] = rng.choice(4, p=DYNAMICS[phases[step] % 2, states[step - 1]])
    words = (lexicons.cumsum(1)[phase // 2] < rng.random((*phase.shape, 1))).sum(-1)
    return phase.ravel(), CENTRES[state] + rng.normal(size=(*state.shape, 2)), words


def main(studies=3):
    print("| Study | Start | Words | Gaze | Both | Both, in each chain |")
    for seed in range(int(studies)):
        truth, gaze, words = simulate(np.random.default_rng(seed))
        scores = []
        for given in ((None, words), (gaze, None), (gaze, words)):
            data = Sequences.from_arrays(*given, vocabulary_size=VOCABULARY * (given[1] is not None))
            fit = gazezoo.fit_phases(data, 4, start=START, model_settings=SETTINGS, seed=seed, progress=False)
            scores.append(adjusted_rand_score(truth, fit.steps["phase"]))
        kernel = SMS(PhaseHMM.for_data(data, 4, **SETTINGS), start=START)
        keys = [jax.random.fold_in(jax.random.key(seed), chain) for chain in range(4)]
        starts = [kernel.init(key, 0, None, (data,), {}).chain.labels.phase for key in keys]
        scores.insert(0, max(adjusted_rand_score(truth, start) for start in starts))
        chains = [adjusted_rand_score(truth, draws[-1].labels.phase) for draws in fit._run.draws]
        print(
            f"| {seed + 1} | {' | '.join(f'{x:.2f}' for x in scores)} | {np.round(chains, 2)} |", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
