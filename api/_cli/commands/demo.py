"""`gazezoo demo`."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from gazezoo._console import stdout


def _phases(out: Path) -> None:
    from sklearn.metrics import adjusted_rand_score

    from gazezoo import fit_phases
    from gazezoo._phases.simulated import simulate_study
    from gazezoo._run_folder import prepare
    from gazezoo.features import align
    from gazezoo.inference import Start

    prepare(out)
    fixations, words = simulate_study(seed=0)
    fixations.write_csv(out / "input_fixations.csv")
    words.write_csv(out / "input_words.csv")
    stdout.print("A simulated study: 10 people describe, reason and conclude, using 3 eye states.\n")
    data = align(out / "input_fixations.csv", out / "input_words.csv")
    fit = fit_phases(data, num_chains=2, num_sweeps=300, num_warmup=200, start=Start(topics=6))
    fit.save(out)
    steps = fit.steps.with_columns(fixations.select("true_phase", "true_state")).drop_nulls("state")
    phases, states = (adjusted_rand_score(steps[name], steps[f"true_{name}"]) for name in ("phase", "state"))
    stdout.print(
        f"{fit}\n\nAgreement with the simulated truth: {phases:.2f} on phases and {states:.2f} on states."
    )


def command(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for inputs and results (gazezoo-demo).")
    ] = None,
) -> None:
    """Simulate a study, fit it, and compare the result with the truth."""
    if out is None:
        names = (Path("gazezoo-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
        out = next(name for name in names if not name.exists())
    _phases(out / "phases")
    stdout.print(f"\nThe inputs and results are in {out}")
