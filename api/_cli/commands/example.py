"""`gazezoo example`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gazezoo._console import stdout


def command(
    study: Annotated[Literal["think-aloud", "experts", "faces"], Argument(help="Which one.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for its files.")],
) -> None:
    """Write the files of a simulated study, for a tutorial."""
    from gazezoo import _examples, simulate_expertise
    from gazezoo._outputs import Outputs
    from gazezoo._phases.simulated import simulate_study

    if study == "think-aloud":
        files = _examples.think_aloud(*simulate_study(seed=0))
    elif study == "experts":
        files = _examples.experts(simulate_expertise)
    else:
        files = _examples.faces()
    outputs = Outputs(out, study)
    outputs.require_free(files)
    outputs.write(files)
    names = sorted({"".join(name.partition("/")[:2]) for name in files})
    stdout.print(f"Wrote {', '.join(names)} in {out}.")
