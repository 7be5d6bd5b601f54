"""Keeping compiled programs from one process to the next, in JAX's persistent cache."""

import os
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

_DEFAULTS = {
    "JAX_COMPILATION_CACHE_MAX_SIZE": 256 * 2**20,
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0.1,
}


def _own_folder() -> Path:
    folder = user_cache_path("gazezoo", appauthor=False) / "compiled"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # What it holds gets run.
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def keep_compilations() -> Path:
    """Keep compiled samplers on disk, as the commands do, and return their folder.

    A later process then starts sooner on data of about the same size. This turns on JAX's own cache for the
    whole process. A folder that you have given JAX already stays, with its settings.
    """
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(_own_folder()))
        for name, value in _DEFAULTS.items():
            if name not in os.environ:
                jax.config.update(name.lower(), value)
    jax.config.update("jax_enable_compilation_cache", True)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether there is a cache.
    return Path(jax.config.values["jax_compilation_cache_dir"])


def keep_compilations_of_a_command() -> None:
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
        folder = _own_folder()
    except (OSError, RuntimeError):  # The second is for a user without a home.
        return
    for name, value in (*_DEFAULTS.items(), ("JAX_COMPILATION_CACHE_DIR", folder)):
        os.environ.setdefault(name, str(value))
