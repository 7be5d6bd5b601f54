"""From a new process to the labels of 1,000 steps, beside hmmlearn with ten restarts."""

import statistics
import tempfile

from timing import new_process

DATA = """
import sys, numpy as np
rng = np.random.default_rng(0)
X = rng.normal(4.0 * np.repeat(rng.integers(3, size=int(sys.argv[1]) // 20), 20))
"""
PEER = """
from hmmlearn.hmm import GaussianHMM
fits = (GaussianHMM(3, "full", n_iter=100, random_state=seed).fit(X[:, None]) for seed in range(10))
max(fits, key=lambda fit: fit.score(X[:, None])).predict(X[:, None])
"""
OURS = """
import gazezoo
from gazezoo.models import HMM, StickyHMM
gazezoo.keep_compilations()
assert gazezoo.fit({}, progress=False).summary["n_states"] == 3
"""


def main():
    print("| Fit | Cache | CPU | Wall clock | CPU over hmmlearn's |\n|---|---|---|---|---|")
    for call in "HMM, X, num_states=3", "StickyHMM, X":
        with tempfile.TemporaryDirectory() as cache:
            for state, steps in ("empty", 1000), ("from other data", 900):
                theirs = statistics.median(new_process(DATA + PEER, steps, cache=cache)[0] for _ in range(3))
                cpu, wall = new_process(DATA + OURS.format(call), steps, cache=cache)
                print(f"| `{call}` | {state} | {cpu:.1f} s | {wall:.1f} s | {cpu / theirs:.1f} |", flush=True)
