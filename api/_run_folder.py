"""The folder that a study writes, and the `summary.json` that marks it as a run."""

import json
import math
import os
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from gazezoo.models._errors import InputError

FORMAT_VERSION = 1
SUMMARY = "summary.json"


def prepare(out: Path) -> None:
    """Create the folder before the work starts, so that no result is left with nowhere to go."""
    if (out / SUMMARY).exists():
        raise InputError(f"{out} already holds a run. Choose another folder, or delete that one first.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. A run needs a folder.")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"The folder {out} cannot be written to. Choose another.")


def write_summary(
    out: Path, kind: str, settings: Mapping[str, Any], seed: int, results: Mapping[str, Any]
) -> None:
    """Write `summary.json`. Call it last: its presence says that the run is whole."""
    versions = {name: metadata.version(name) for name in ("gazezoo", "jax", "numpyro", "numpy", "polars")}
    summary = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        **results,
        "settings": settings,
        "seed": seed,
        "versions": {"python": platform.python_version(), **versions},
    }
    text = json.dumps(_plain(summary), indent=2, ensure_ascii=False, allow_nan=False)
    partial = out / f"{SUMMARY}.partial"
    partial.write_text(text + "\n", encoding="utf-8")
    partial.replace(out / SUMMARY)


def _plain(value: Any) -> Any:
    """Strict JSON: arrays become lists, paths text, and undefined numbers null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
