"""Check and time gazezoo on this machine's accelerator, and write one file of results.

It runs from a clone, and installs and downloads nothing. It needs JAX, NumPyro, SciPy, Optax, Equinox and
jaxtyping. A timing that needs more says so and is left out. Parts compile side by side, and each is timed
while the others wait. On a TPU they take turns, since only one process can open it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHECKS = "invariance", "blocked", "planted", "float32", "float64", "resume", "sums", "rvm"
TIMINGS = "paths", "sweep", "million", "chains", "long", "expertise"
PARTS = "machine", *CHECKS, *TIMINGS
_LEFT_OUT = 3


def link_package(folder):
    """The four source folders, as the one package that an installation would make of them."""
    package = folder / "gazezoo"
    package.mkdir()
    for path in (*(ROOT / "api").iterdir(), ROOT / "models", ROOT / "inference", ROOT / "features"):
        (package / path.name).symlink_to(path)


def most_processes():
    """How many parts may run at once. JAX is asked in another process, which then lets go of the device."""
    ask = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    backend = subprocess.run(ask, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    return 1 if backend == "tpu" else len(os.sched_getaffinity(0))


def run_here(part):
    import turns

    turns.join()
    try:
        getattr(import_module("checks" if part in CHECKS else "timings"), part)()
    except ModuleNotFoundError as error:
        if part in CHECKS:
            raise
        print(f"It needs {error.name}.")
        sys.exit(_LEFT_OUT)


def run_apart(part, environment, deadline):
    """The part's outcome, and what it printed."""
    command, seconds = [sys.executable, __file__, "--here", part], deadline - time.monotonic()
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired as error:
        return "OUT OF TIME", (error.stdout or b"").decode()
    outcome = {0: "done", _LEFT_OUT: "left out"}.get(done.returncode, "FAILED")
    print(f"{part}: {outcome}", file=sys.stderr, flush=True)
    return outcome, done.stdout + (done.stderr[-3000:] if outcome == "FAILED" else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("node-results.md"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=10, help="stop after so many, by default 10")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return run_here(options.here)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    if not options.out.parent.is_dir():
        parser.error(f"There is no folder {options.out.parent}.")
    parts, began = [part for part in PARTS if part in (options.parts or PARTS)], time.monotonic()
    processes = most_processes()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(processes) as pool:
        link_package(Path(folder))
        paths = folder, str(ROOT / "benchmarks" / "speed"), *filter(None, [os.environ.get("PYTHONPATH")])
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONUNBUFFERED": "1",
            "GAZEZOO_TURNS": os.environ.get("GAZEZOO_TURNS", f"{folder}/turns"),
            "GAZEZOO_PROCESSES": str(processes),
            "JAX_ENABLE_COMPILATION_CACHE": "0",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        results = list(
            pool.map(lambda part: run_apart(part, environment, began + 60 * options.minutes), parts)
        )
    sections = [
        f"## {part}: {end}\n\n```\n{text}```\n" for part, (end, text) in zip(parts, results, strict=True)
    ]
    options.out.write_text("\n".join([f"# gazezoo, in {time.monotonic() - began:.0f} s\n", *sections]))
    print(f"Wrote {options.out}")
    sys.exit(any(end.isupper() for end, _ in results))


if __name__ == "__main__":
    main()
