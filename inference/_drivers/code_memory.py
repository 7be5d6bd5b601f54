"""Keeping a long-lived process below Linux's limit on memory maps.

JAX keeps every program that it has compiled, and on a CPU each sweep holds one to three thousand
maps. At `vm.max_map_count`, usually 65,530, the compiler ends the process with a segmentation fault.
"""

import gc
import math
import time
from pathlib import Path
from types import SimpleNamespace

import jax

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
# Counting takes up to 20 ms, and few maps are made in less time than this.
_SECONDS_BETWEEN_COUNTS = 1.0

_last = SimpleNamespace(counted_at=-math.inf, left_by_clearing=0)


def count_maps() -> int:
    return _MAPS.read_bytes().count(b"\n")


def make_room_to_compile() -> None:
    """Drop JAX's compiled programs once half of the room is used. Those still needed compile again."""
    if time.monotonic() - _last.counted_at < _SECONDS_BETWEEN_COUNTS:
        return
    _last.counted_at = time.monotonic()
    try:
        used, limit = count_maps(), int(_LIMIT.read_text())
    except OSError:  # Other systems have no such limit.
        return
    if used > (_last.left_by_clearing + limit) / 2:
        jax.clear_caches()
        gc.collect()
        _last.left_by_clearing = count_maps()
