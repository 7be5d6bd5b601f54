"""Keeping compiled programs from one command to the next, in JAX's persistent cache."""

import os
import sys
import tempfile

from platformdirs import user_cache_path

_DEFAULTS = {
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(256 * 2**20),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
}


def keep_compilations() -> None:
    """Point JAX at the user's cache folder, through the variables that it reads on import.

    Nothing changes for someone who has set up a cache of their own or turned it off, for a program that
    has loaded JAX already, or where the folder cannot be written to.
    """
    wanted = os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "1").lower()
    if wanted in ("0", "n", "no", "f", "false", "off"):
        return
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or "jax" in sys.modules:
        return
    try:
        folder = user_cache_path("gazezoo", appauthor=False) / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # What it holds gets run.
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # The second is for a user without a home.
        return
    for name, value in (_DEFAULTS | {"JAX_COMPILATION_CACHE_DIR": str(folder)}).items():
        os.environ.setdefault(name, value)
