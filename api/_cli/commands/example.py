"""`gazezoo example`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gazezoo._console import stdout


class Study(StrEnum):
    think_aloud = "think-aloud"
    experts = "experts"
    faces = "faces"


def command(
    study: Annotated[Study, Argument(help="Which one.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for its files.")],
) -> None:
    """Write the files of a simulated study, for a tutorial."""
    from gazezoo import InputError, _examples, simulate_expertise
    from gazezoo._phases.simulated import simulate_study

    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    if study is Study.think_aloud:
        _examples.think_aloud(out, *simulate_study(seed=0))
    elif study is Study.experts:
        _examples.experts(out, simulate_expertise)
    else:
        _examples.faces(out)
    stdout.print(
        f"Wrote {', '.join(sorted(path.name + '/' * path.is_dir() for path in out.iterdir()))} in {out}."
    )
