"""Time and peak memory of `gazezoo fixations` on made-up recordings of growing length.

    python benchmarks/reading_speed.py [--samples 1000000 10000000] [--cases csv asc]

Each run is a new process, so the figures include start-up and writing the result.
"""

import argparse
import gzip
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

BATCH = 500_000
# Each case: the rate in Hz, and the samples in a trial (None for one unbroken recording).
CASES = {
    "csv": (1000, None),
    "csv-60hz-trials": (60, 1000),
    "csv-semicolons-gzip": (500, 5000),
    "asc": (1000, 10_000),
    "tobii": (600, 6000),
}


def batches(count: int, rate: int) -> Iterator[pl.DataFrame]:
    """Fixations of about 250 ms with 0.05 degrees of noise, and a blink every 5 seconds."""
    random = np.random.default_rng(0)
    for first in range(0, count, BATCH):
        index = np.arange(first, min(first + BATCH, count))
        fixation = np.cumsum(random.random(len(index)) < 4 / rate)
        position = random.uniform(100, 1000, (fixation[-1] + 1, 2))[fixation]
        position += random.normal(0, 0.05 * 35, position.shape)
        time_ms = index * 1000 / rate
        position[time_ms % 5000 < 120] = np.nan
        x, y = position.round(1).T
        yield pl.DataFrame({"index": index, "time_ms": time_ms.round(3), "x": x, "y": y}).fill_nan(None)


def write(case: str, count: int, path: Path) -> None:
    rate, trial = CASES[case]
    with gzip.open(path, "wb", compresslevel=1) if "gzip" in case else path.open("wb") as file:
        for number, rows in enumerate(batches(count, rate)):
            if case == "asc":
                file.write(as_binocular_asc(rows, trial or count).encode())
                continue
            if case == "tobii":
                table = as_pro_lab(rows, trial or count)
                file.write(table.write_csv(include_header=number == 0, separator="\t").encode())
                continue
            if trial:
                names = {"participant": 500 * trial, "trial": trial, "stimulus": trial}
                rows = rows.with_columns(
                    pl.format(f"{name}-{{}}", pl.col("index") // size).alias(name)
                    for name, size in names.items()
                )
            text = rows.drop("index").write_csv(include_header=number == 0)
            file.write((text.replace(",", ";").replace(".", ",") if "semicolons" in case else text).encode())


def as_binocular_asc(rows: pl.DataFrame, trial: int) -> str:
    x, y = (pl.col(axis).cast(pl.String).fill_null(".").str.pad_start(7) for axis in "xy")
    lines = rows.select(
        pl.format("{}\t{}\t{}\t 1063.0\t{}\t{}\t 1064.0\t.....", "index", x, y, x, y)
    ).to_series()
    text = []
    for first in range(0, len(lines), trial):
        start = rows["index"][first]
        text += [
            f"** TYPE: EDF_FILE\nMSG\t{start} TRIALID {start}\nSTART\t{start} \tLEFT\tRIGHT\tSAMPLES\tEVENTS"
        ]
        text += [*lines[first : first + trial], f"END\t{start + trial} \tSAMPLES\tEVENTS\tRES\t35.0\t35.0"]
    return "\n".join(text) + "\n"


def as_pro_lab(rows: pl.DataFrame, trial: int) -> pl.DataFrame:
    validity = pl.when(pl.col("x").is_null()).then(pl.lit("Invalid")).otherwise(pl.lit("Valid"))
    columns = {
        "Recording timestamp": (pl.col("time_ms") * 1000).cast(pl.Int64),
        "Sensor": pl.lit("Eye Tracker"),
        "Participant name": pl.lit("p01"),
        "Recording name": pl.lit("Recording1"),
        "Presented Stimulus name": pl.format("image-{}", pl.col("index") // trial),
        "Event": pl.lit(None, pl.String),
        "Gaze point X": pl.col("x"),
        "Gaze point Y": pl.col("y"),
        "Validity left": validity,
        "Validity right": validity,
        "Eye movement type": pl.lit("Fixation"),
        "Gaze event duration": pl.lit(250),
        "Eye movement type index": pl.col("index") // 150,
        "Fixation point X": pl.lit(500),
        "Fixation point Y": pl.lit(500),
    }
    return rows.select(**columns)


def measure(path: Path, method: str) -> str:
    out = path.with_name("fixations.csv")
    program = Path(sys.executable).with_name("gazezoo")
    command = [program, "fixations", path, "--out", out, "--detect", method, "--px-per-deg", "35"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6 / 1.024)
    seconds = f"{time.perf_counter() - start:.1f} | {usage.ru_utime + usage.ru_stime:.1f}"
    return f"{method} | {out.read_bytes().count(10) - 1:,} | {seconds} | {peak:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    arguments = parser.parse_args()
    print(
        "| Case | Samples | File, MB | Method | Fixations | Wall, s | CPU, s | Peak, GB |\n"
        + "|---" * 8
        + "|"
    )
    for case in arguments.cases:
        for count in arguments.samples:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "recording")
                # A child inherits its parent's peak memory, so the parent must stay small.
                writer = multiprocessing.get_context("spawn").Process(target=write, args=(case, count, path))
                writer.start()
                writer.join()
                for method in ("ivt", "vendor" if case == "tobii" else "idt"):
                    size = path.stat().st_size / 1e6
                    print(f"| {case} | {count:,} | {size:.0f} | {measure(path, method)} |", flush=True)


if __name__ == "__main__":
    main()
