"""The options that spread a command over devices and machines."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import jax
import numpy as np
from jax.sharding import Mesh

from gazezoo._console import stderr, stdout
from gazezoo.inference._drivers.on_mesh import AXES
from gazezoo.inference._drivers.process_group import ProcessGroup
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count

_SLURM = "SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID"
# The processes finish together, so one that waits at its exit is waiting for a lost one.
_SECONDS_AT_EXIT = 20
# A process that is stuck in an exchange with a lost one is ended by JAX after this long.
_SECONDS_OF_SILENCE = 100
_BROKEN_LINK = re.compile("Gloo|NCCL")


def _own_gpus() -> list[int] | None:
    """All that the task sees, if Slurm shows it only its own. Else JAX picks one by the task's number."""
    visible = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    per_task = os.environ.get("SLURM_GPUS_PER_TASK", "1").rpartition(":")[2]  # As in "2" or "h100:2".
    is_bound = per_task == str(len(visible)) and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    return list(range(len(visible))) if is_bound else None


def _join(slurm: bool, coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    if slurm:
        if (coordinator, processes, process_id) != (None, None, None):
            raise InputError("--slurm finds the --coordinator, --processes and --process-id. Leave them out.")
        if missing := [name for name in _SLURM if name not in os.environ]:
            raise InputError(f"--slurm is for a command that srun starts, and {missing[0]} is not set.")
    elif coordinator is None or processes is None or process_id is None:
        raise InputError("Give all three of --coordinator HOST:PORT, --processes N and --process-id I.")
    elif not (address := re.fullmatch(r".+:([0-9]+)", coordinator)) or not 0 < int(address[1]) < 2**16:
        raise InputError(f"--coordinator must be HOST:PORT, such as node1:7010, not {coordinator!r}.")
    elif not 0 <= process_id < processes:
        raise InputError(f"--process-id must be from 0 and below --processes {processes}, not {process_id}.")
    is_local = coordinator is not None and coordinator.startswith(("localhost:", "127.", "[::1]:"))
    # That service would swallow the signal with which a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        local_device_ids=_own_gpus() if slurm else None,
        cluster_detection_method="slurm" if slurm else "deactivate",
        coordinator_bind_address=coordinator if is_local else None,
        heartbeat_timeout_seconds=_SECONDS_OF_SILENCE,
        shutdown_timeout_seconds=_SECONDS_AT_EXIT,
    )
    if jax.process_count() > 1 and jax.default_backend() == "cpu":
        # Only the first process writes to the cache. It could get so far ahead of one that has to
        # compile that their link would time out.
        jax.config.update("jax_enable_compilation_cache", False)


def _shape(text: str) -> tuple[int, int] | None:
    if text == "auto":
        return None
    if not (sizes := re.fullmatch(r"([1-9][0-9]*)x([1-9][0-9]*)", text)):
        raise InputError(f"--mesh must be auto, or CHAINSxSEQUENCES such as 2x4, not {text!r}.")
    return int(sizes[1]), int(sizes[2])


def _mesh(shape: tuple[int, int] | None, num_chains: int) -> Mesh:
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    if shape is None:
        # Chains come first, since they exchange next to nothing.
        rows = math.gcd(num_chains, len(devices))
        shape = rows, len(devices) // rows
    size = math.prod(shape)
    if size > len(devices) or (size < len(devices) and jax.process_count() > 1):
        raise InputError(
            f"--mesh {shape[0]}x{shape[1]} is for {size} devices, and there are {len(devices)}. "
            "On a CPU, the variable JAX_NUM_CPU_DEVICES sets how many each process has."
        )
    return Mesh(np.array(devices[:size]).reshape(shape), AXES)


def _give_up(error: Exception) -> NoReturn:
    stderr.quiet = False
    stderr.print(
        f"Error: Process {jax.process_index()} lost contact with another ({str(error).splitlines()[0]}). "
        "The last checkpoint is intact: start them all again with --resume."
    )
    # An ordinary exit would wait for the lost process, and then abort.
    os._exit(2)


@contextmanager
def spread(
    mesh: str | None,
    num_chains: int,
    slurm: bool,
    coordinator: str | None,
    processes: int | None,
    process_id: int | None,
) -> Iterator[tuple[Mesh | None, ProcessGroup]]:
    """Join the other processes, if there are any. From then on only the first prints."""
    joins = slurm or (coordinator, processes, process_id) != (None, None, None)
    if mesh is None and not joins:
        yield None, ProcessGroup()
        return
    shape = _shape("auto" if mesh is None else mesh)
    require_count("The number of chains", num_chains)
    if joins:
        _join(slurm, coordinator, processes, process_id)
        stdout.quiet = stderr.quiet = jax.process_index() > 0
    devices = _mesh(shape, num_chains)
    team = ProcessGroup.of(devices)
    try:
        with team.together():
            yield devices, team
    except (RuntimeError, ValueError) as error:
        if team.size > 1 and not isinstance(error, InputError) and _BROKEN_LINK.search(str(error)):
            _give_up(error)
        raise
