"""From a new process to the labels of 1,000 steps, with an empty compilation cache and then a full one."""

import os
import subprocess
import sys
import tempfile

from timing import seconds

FIT = """
import numpy as np, gazezoo
from gazezoo.models import StickyHMM
gazezoo.keep_compilations()
rng = np.random.default_rng(0)
X = rng.normal(4.0 * np.repeat(rng.integers(3, size=50), 20))
assert gazezoo.fit(StickyHMM, X, progress=False).summary["n_states"] >= 3
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"XDG_CACHE_HOME": folder}
        for cache in ("empty", "full"):
            taken = seconds(
                lambda: subprocess.run([sys.executable, "-c", FIT], env=settings, check=True).args
            )
            print(f"With the cache {cache}: {taken:.0f} s", flush=True)
