"""How fast this device is. Each function is a part."""

import os
import platform
import statistics
import tempfile
import time
from collections import deque
from importlib import metadata
from itertools import islice
from pathlib import Path

import jax
from timing import seconds
from turns import alone, in_new_processes
from workloads import NUM_STATES, simulate, whole_model

from gazezoo.inference import Beam, Start, run_chains
from gazezoo.models import Sequences, StickyHMM


def machine():
    print(f"{jax.device_count()} x {jax.devices()[0].device_kind}, {len(os.sched_getaffinity(0))} CPU cores")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", "numpyro"))
    print(f"Python {platform.python_version()}, {versions}")


def paths():
    import sweeps

    print(sweeps.paths(alone))


def _kernels(work):
    """How many kernels and copies the device ran, by its profiler."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    lines = [line for plane in trace.planes if plane.name.startswith("/device") for line in plane.lines]
    return sum(1 for line in lines if line.name.startswith("Stream") for _ in line.events)


def _sweep(kernel, data, num_chains=1):
    """Through `run_chains`, so with its visits to the host. These early sweeps make every move.

    A call makes up to 16 sweeps, so 16 are timed together. A CPU only rehearses, and times them once.
    """
    on_cpu, size = jax.default_backend() == "cpu", 16
    settling, repeats = (0, 1) if on_cpu else (30, 5)
    chains = run_chains(jax.random.key(0), kernel, data, num_chains=num_chains)

    def advance(number):
        *_, last = islice(chains, number)
        return last.capacity

    first = seconds(lambda: advance(1))
    deque(islice(chains, settling), 0)
    with alone():
        times = [1e3 * seconds(lambda: advance(size)) / size for _ in range(repeats)]
        kernels = "" if on_cpu else f", {_kernels(lambda: advance(size)) / size:,.0f} kernels"
    print(
        f"{num_chains} x {data.num_steps:,} steps: {statistics.median(times):,.1f} ms an early sweep", end=" "
    )
    print(f"({min(times):,.1f} to {max(times):,.1f}){kernels}, in {advance(1)}.")
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    print(
        f"The first sweep came after {first:.0f} s." + (f" Peak memory {peak / 1e9:.2f} GB." if peak else "")
    )


def sweep():
    _sweep(*whole_model(200))


def million():
    _sweep(*whole_model(2000))


def chains():
    _sweep(*whole_model(200), num_chains=64)


def long():
    """A sticky HMM on a single sequence, in which nothing but time can run in parallel."""
    data = Sequences.from_arrays(simulate(1, 30_000)[0])
    _sweep(Beam(StickyHMM.for_data(data), start=Start(states=NUM_STATES)), data)


def _study(platforms):
    jax.config.update("jax_platforms", platforms)
    from gazezoo import simulate_expertise, study_expertise

    tables, times = simulate_expertise(), []
    for _ in range(2):
        began = time.perf_counter()
        summary = study_expertise(*tables, search="small").summary
        times.append(time.perf_counter() - began)
    found = f"AUC {summary['auc']:.3f}, p = {summary['p_permutation']:.2f}"
    return f"{jax.devices()[0].device_kind}: {times[0]:.1f} s, and {times[1]:.1f} s once compiled. {found}."


def expertise():
    """The histogram study of 42 people with 99 permutations, in a new process for each kind of device."""
    import polars  # noqa: F401
    import sklearn  # noqa: F401

    with alone():
        print(*in_new_processes(_study, [None, "cpu"], at_once=1), sep="\n")
