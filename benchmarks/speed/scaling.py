"""Time and peak memory of an SMS sweep, from ten thousand steps to a million."""

import resource
import statistics
import subprocess
import sys

import jax
from timing import seconds
from workloads import BATCH, NUM_STEPS, Chain, whole_model


def measure(steps):
    chain = Chain(*whole_model(steps // NUM_STEPS), jax.random.key(0))
    first, *later = (seconds(lambda: chain(BATCH)) for _ in range(8))
    sweep, on_device = statistics.median(later[2:]) / BATCH, jax.devices()[0].memory_stats()
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = on_device["peak_bytes_in_use"] if on_device else on_host
    assert chain.state.failure.block == -1
    times = f"{1e3 * sweep:,.0f} ms | {1e6 * sweep / steps:.2f} µs"
    print(f"| {steps:,} | {times} | {peak / 1e9:.2f} GB | {first - BATCH * sweep:.0f} s |")


def main():
    print("| Steps | A sweep | A step | Peak memory | Compiling |\n|---|---|---|---|---|", flush=True)
    for steps in (10_000, 100_000, 1_000_000):
        subprocess.run([sys.executable, __file__, str(steps)], check=True)


if __name__ == "__main__":
    measure(int(sys.argv[1])) if sys.argv[1:] else main()
