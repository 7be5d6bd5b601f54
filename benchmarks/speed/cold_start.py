"""From a new process to the labels of 1,000 steps, with an empty cache, a full one, and then other data."""

import os
import subprocess
import sys
import tempfile

from timing import seconds

FIT = """
import sys, numpy as np, gazezoo
from gazezoo.models import StickyHMM
gazezoo.keep_compilations()
rng = np.random.default_rng(0)
X = rng.normal(4.0 * np.repeat(rng.integers(3, size=int(sys.argv[1]) // 20), 20))
assert gazezoo.fit(StickyHMM, X, progress=False).summary["n_states"] >= 3
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"XDG_CACHE_HOME": folder}
        for cache, steps in ("empty", 1000), ("full", 1000), ("full", 900):
            command = [sys.executable, "-c", FIT, str(steps)]
            taken = seconds(lambda command=command: subprocess.run(command, env=settings, check=True).args)
            print(f"{steps:,} steps, with the cache {cache}: {taken:.0f} s", flush=True)
