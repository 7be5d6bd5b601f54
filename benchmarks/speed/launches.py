"""Loop trips and kernels of a sweep as compiled for an H100. It needs JAX's CUDA plugin, and no GPU."""

import re
from collections import Counter
from importlib.util import find_spec

import jax
from jax.experimental import topologies
from jax.sharding import AbstractDevice, AbstractMesh, SingleDeviceSharding, use_abstract_mesh
from workloads import whole_model

from gazezoo.inference._kernels.sweep import sweep
from gazezoo.models._base.compile import options
from gazezoo.models._chains import lane_scan

H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 memory_bandwidth: 3352320000000 device_memory_size: 84942979072
}
"""
CASES = (200, 500), (10, 1000)
_LAUNCHED = "fusion", "fusion-start", "copy", "custom-call", "sort"


def tally(bodies, name):
    """Of a branch, the mean of its sides. A loop whose length depends on the data counts only as open."""
    total = Counter()
    for operation, rest in re.findall(r"^ +(?:ROOT )?%\S+ = .*? ([a-z-]+)\((.*)", bodies[name], re.M):
        inner, repeats = [], 1
        if operation == "while" and (trips := re.search(r'known_trip_count":\{"n":"(\d+)', rest)):
            inner, repeats = re.findall(r"body=%([\w.-]+)", rest), int(trips[1])
            total["trips"] += repeats
        elif operation == "conditional":
            inner = re.findall(r"%([\w.-]+)", re.search(r"branch_computations=\{(.*?)\}", rest)[1])
            repeats = 1 / len(inner)
        else:
            total.update(kernels=operation in _LAUNCHED, open=operation == "while")
        for body in inner:
            total.update({what: repeats * number for what, number in tally(bodies, body).items()})
    return total


def measure(card, num_sequences, length):
    kernel, data = whole_model(num_sequences, length)
    state = jax.eval_shape(lambda: kernel.init(jax.random.key(0), 0, None, (data,), {}))
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=SingleDeviceSharding(card)),
        jax.eval_shape(lambda *given: given, kernel.sequence_model, state, data),
    )
    with use_abstract_mesh(AbstractMesh((), (), abstract_device=AbstractDevice("NVIDIA H100", None, "gpu"))):
        every_move = jax.jit(
            lambda model, state, data: sweep(state.rng_key, model, state.chain, data, kernel.sweep)
        )
        text = every_move.lower(*shapes).compile(options("gpu")).as_text()
    bodies = dict(re.findall(r"^(?:ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S))
    return tally(bodies, re.search(r"^ENTRY %([\w.-]+)", text, re.M)[1])


def main():
    if not find_spec("jax_plugins"):
        return print("No count of launches: it needs `make bench EXTRA=cuda`.")
    jax.config.update("jax_platforms", "cpu")
    lane_scan.has_accelerator = lambda: True
    (card,) = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1").devices
    print("| Sequences | Loop trips | Kernels | Open loops |\n|---|---|---|---|")
    for case in CASES:
        found = measure(card, *case)
        numbers = " | ".join(f"{found[what]:,.0f}" for what in ("trips", "kernels", "open"))
        print(f"| {case[0]} of {case[1]:,} steps | {numbers} |", flush=True)
