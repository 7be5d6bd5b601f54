import ctypes
import gc
import os
from pathlib import Path

# Most of the suite's time is compiling. Workers, subprocesses and later runs share what has been compiled.
# With a bound on its size, JAX locks the cache, so that no worker reads what another is still writing.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")

import jax
import pytest
from hypothesis import settings

from support import shapes

shapes.install()

from gazezoo.inference._drivers.code_memory import make_room_to_compile  # noqa: E402

# Four devices, so that parallel chains really run in parallel.
jax.config.update("jax_num_cpu_devices", 4)
# Unoptimised code compiles in about two thirds of the time, and most tests hardly run it.
jax.config.update("jax_disable_most_optimizations", True)
# Tracing makes millions of objects that live long, and the collector would visit them again and again.
gc.set_threshold(100_000)

settings.register_profile("gazezoo", deadline=None, derandomize=True, database=None)
settings.load_profile("gazezoo")

_REPORTED = set()
_MEMORY, _MOST_BYTES = Path("/proc/self/statm"), 2.2e9


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Choose how to compile, before any fixture does so."""
    runs_long = item.get_closest_marker("optimised") or item.get_closest_marker("long")
    jax.config.update("jax_disable_most_optimizations", not runs_long)


@pytest.fixture(autouse=True)
def room_to_compile():
    """Drop JAX's programs before they fill a worker's memory, or the maps that Linux allows it."""
    make_room_to_compile()
    if _MEMORY.exists() and int(_MEMORY.read_text().split()[1]) * os.sysconf("SC_PAGESIZE") > _MOST_BYTES:
        jax.clear_caches()
        gc.collect()
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


@pytest.fixture(autouse=True)
def right_shapes():
    """Each wrong annotation is an error once, at the end of the first test that meets it."""
    shapes.calls.clear()
    yield
    new = [f"{place}: {found}" for place, found in shapes.mismatches.items() if place not in _REPORTED]
    _REPORTED.update(shapes.mismatches)
    if new:
        pytest.fail("\n".join(["Arrays did not fit their annotations.", *new]), pytrace=False)


@pytest.fixture
def plant(monkeypatch):
    """`setattr` for a planted error. What JAX has traced would otherwise lack it, or keep it later."""

    def setattr_anew(*arguments):
        monkeypatch.setattr(*arguments)
        jax.clear_caches()

    yield setattr_anew
    jax.clear_caches()


@pytest.fixture(scope="session")
def real_data():
    """The folder of published data sets, which are not part of the project."""
    folder = Path(os.environ.get("GAZEZOO_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the published data sets are absent; set GAZEZOO_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def saved_runs():
    """A tiny run of each kind, fitted to simulated studies, in the first stored format."""
    return Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture
def compilations():
    """The names of the functions that are compiled, as they come."""
    names = []

    def note(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)
