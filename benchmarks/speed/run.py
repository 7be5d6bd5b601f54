"""Every speed benchmark, on whatever device JAX finds. Name parts to run only those.

Usage: python benchmarks/speed/run.py [PART ...]
"""

import os
import platform
import subprocess
import sys
from importlib import import_module, metadata

PARTS = (
    "invariance",
    "sweeps",
    "rvm",
    "detection",
    "scaling",
    "mixing",
    "nuts",
    "held_out",
    "cold_start",
    "demo",
    "launches",
)
PACKAGES = "gazezoo", "jax", "numpyro", "dynamax", "hmmlearn", "tomotopy", "fastrvm", "pymovements"


def describe():
    import jax

    versions = {one.name: one.version for one in metadata.distributions()}
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    print(f"{devices}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {versions.get(name, 'absent')}" for name in PACKAGES))


def run(part):
    from timing import HEADER

    module = import_module(part)
    if hasattr(module, "rows"):
        print(HEADER, *list(module.rows()), sep="\n")
    else:
        module.main()


def main(parts):
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"Unknown part {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    failed = []
    # Each part has its own process, and with it the whole of an accelerator's memory.
    for part in ("describe", *(parts or PARTS)):
        print(f"\n## {part}\n" if part in PARTS else "", flush=True)
        if subprocess.run([sys.executable, __file__, "--one", part]).returncode:
            failed.append(part)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        describe() if sys.argv[2] == "describe" else run(sys.argv[2])
    else:
        main(sys.argv[1:])
