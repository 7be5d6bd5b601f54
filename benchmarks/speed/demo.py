"""`gazezoo demo` with an empty compilation cache, and again with it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import seconds


def main():
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
        environment |= {"HOME": folder, "XDG_CACHE_HOME": folder}
        command = [Path(sys.executable).with_name("gazezoo"), "demo"]
        for name, target in (("cold", 120), ("with the cache", 45)):
            taken = seconds(
                lambda: subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            )
            print(f"gazezoo demo, {name}: {taken:.0f} s (target {target} s)", flush=True)
