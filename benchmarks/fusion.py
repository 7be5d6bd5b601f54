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
SETTINGS = {"anchor_ends": False}
SCHEDULE = {"num_chains": 4, "num_sweeps": 250, "num_warmup": 200, "num_draws": 5}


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


def scores(truth, data, start, seed):
    """Adjusted Rand indices: of the best start, of the chain that scores best in training, and of each."""
    kernel = SMS(PhaseHMM.for_data(data, 4, **SETTINGS), start=start)
    keys = [jax.random.fold_in(jax.random.key(seed), chain) for chain in range(SCHEDULE["num_chains"])]
    starts = [kernel.init(key, 0, None, (data,), {}).chain.labels.phase for key in keys]
    fit = gazezoo.fit_phases(
        data, 4, start=start, model_settings=SETTINGS, seed=seed, progress=False, **SCHEDULE
    )
    each = " ".join(f"{adjusted_rand_score(truth, chain[-1].labels.phase):.2f}" for chain in fit._run.draws)
    first = max(adjusted_rand_score(truth, labels) for labels in starts)
    return f"{first:.2f}", f"{adjusted_rand_score(truth, fit.steps['phase']):.2f}", each


def main(studies=3):
    print("| Study | Start | Its labels | Words | Gaze | Both | Both, in each chain |")
    for seed in range(int(studies)):
        truth, gaze, words = simulate(np.random.default_rng(seed))
        alone = Sequences.from_arrays(words=words, vocabulary_size=VOCABULARY), Sequences.from_arrays(gaze)
        both = Sequences.from_arrays(gaze, words, vocabulary_size=VOCABULARY)
        for by in ("random", "clusters"):
            start = Start(phases_by=by)
            first, *together = scores(truth, both, start, seed)
            apart = [scores(truth, data, start, seed)[1] for data in alone]
            print("|", " | ".join([str(seed + 1), by, first, *apart, *together]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
