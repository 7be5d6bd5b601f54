"""The TOML file of `gazezoo phases --config`."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from gazezoo.inference import Start
from gazezoo.models import Capacity, InputError
from gazezoo.models.toolkit.checks import require_choice


def read_config(path: Path) -> dict[str, Any]:
    """Arguments for `fit_phases`, from the tables [model], [sampler], [start] and [capacity]."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a valid TOML file in UTF-8: {error}") from error
    except RecursionError:
        raise InputError(f"{path} nests its brackets too deeply to be read. Correct it.") from None
    arguments: dict[str, Any] = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"In {path}, {name} must stand under [model], [sampler], [start] or [capacity].")
        require_choice(f"table in {path}:", name, ("model", "sampler", "start", "capacity"))
        if name == "start":
            for setting in table:
                require_choice("setting under [start]:", setting, [field.name for field in fields(Start)])
            arguments[name] = Start(**table)
        elif name == "capacity":
            arguments[name] = Capacity(**table)
        else:
            arguments[f"{name}_settings"] = table
    # TOML has no null.
    for name in ("component_concentration", "context_topic_concentration"):
        if arguments.get("model_settings", {}).get(name) is False:
            arguments["model_settings"][name] = None
    return arguments
