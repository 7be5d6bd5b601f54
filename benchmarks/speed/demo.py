"""The demo's phase study with an empty compilation cache, and then another study of about its size.

GAZEZOO_EARLIER may name a folder in which an earlier release is installed, to time that beside it.
"""

import os
import tempfile

from timing import new_process

STUDY = """
import pathlib, sys, gazezoo
from gazezoo._cli.commands.demo import _phases
gazezoo.keep_compilations()
out = pathlib.Path("study" + sys.argv[1])
out.mkdir()
_phases(out, int(sys.argv[1]))
"""


def main():
    with tempfile.TemporaryDirectory() as cache:
        first, wall = new_process(STUDY, 0, cache=cache)
        print(f"The demo's phase study: {first:.0f} CPU seconds, in {wall:.0f} s", flush=True)
        second, wall = new_process(STUDY, 1, cache=cache)
        print(f"Another: {second:.0f} CPU seconds, in {wall:.0f} s, or {second / first:.2f} of the first")
    if earlier := os.environ.get("GAZEZOO_EARLIER"):
        with tempfile.TemporaryDirectory() as cache:
            before = new_process(STUDY, 0, cache=cache, path=earlier)[0]
        print(f"The earlier release: {before:.0f} CPU seconds. We take {first / before:.2f} of that")
