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
    out: Annotated[Path, Option(metavar="DIR", help="The folder for its files.")],
) -> None:
    """Write the files of a simulated study, for a tutorial."""
    from gazezoo import _examples, simulate_expertise
    from gazezoo._outputs import Outputs
    from gazezoo._phases.simulated import simulate_study

    if study is Study.think_aloud:
        files = _examples.think_aloud(*simulate_study(seed=0))
    elif study is Study.experts:
        files = _examples.experts(simulate_expertise)
    else:
        files = _examples.faces()
    outputs = Outputs(out, study)
    outputs.require_free(files)
    outputs.write(files)
    names = sorted({"".join(name.partition("/")[:2]) for name in files})
    stdout.print(f"Wrote {', '.join(names)} in {out}.")
