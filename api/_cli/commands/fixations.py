from pathlib import Path
from typing import Annotated

from typer import Option

from gazezoo._cli.reading import Files, GazeReading, reading_options
from gazezoo._console import stdout


@reading_options
def command(
    files: Files,
    out: Annotated[Path, Option(metavar="CSV", help="The table to write.")],
    *,
    gaze: GazeReading,
) -> None:
    """Turn eye-tracker exports or raw samples into one table of fixations.

    Reads EyeLink, Tobii, SMI, Pupil Labs, Gazepoint, jsPsych and BIDS files, and any CSV, JSON, workbook or
    Parquet table.
    """
    from gazezoo._run_folder import check_named_output
    from gazezoo.features._write import write_table

    check_named_output(out, [*files, *gaze.inputs])
    write_table(gaze.read(files, stdout.print), out)
    stdout.print(f"Wrote {out}.")
