"""How well the detectors agree with the two human coders of the Lund 2013 image-viewing data.

    python benchmarks/detection_agreement.py FOLDER

FOLDER has a CSV a trial, with time_ms, x, y, label_MN and label_RA (1 for a fixation), and 0,0 for a lost
sample. The data are by Andersson, Larsson, Holmqvist, Stridh and Nystrom (2017).
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import cohen_kappa_score

from gazezoo.features import read_fixations

PX_PER_DEG = 32.3
# The rate in Hz (None leaves it as recorded), and the noise added to each axis in degrees.
CONDITIONS = [(None, 0.0), (None, 0.1), (120, 0.1), (60, 0.0), (60, 0.1), (60, 0.2), (60, 0.3), (60, 0.5)]


def load(folder: Path) -> list[pl.DataFrame]:
    return [
        pl.read_csv(path).with_columns(participant=pl.lit(path.stem))
        for path in sorted(folder.glob("*_img_*.csv"))
    ]


def degrade(
    trial: pl.DataFrame, rate: int | None, noise_deg: float, random: np.random.Generator
) -> pl.DataFrame:
    """Keep the first sample after each tick of a slower clock, and add white noise to the valid ones."""
    if rate:
        time = trial["time_ms"].to_numpy()
        trial = trial[time.searchsorted(np.arange(0, time[-1], 1000 / rate))]
    is_valid = ((trial["x"] != 0) | (trial["y"] != 0)).to_numpy()
    noise = random.normal(0, noise_deg * PX_PER_DEG, (2, trial.height)) * is_valid
    return trial.with_columns(trial["x"] + noise[0], trial["y"] + noise[1])


def agreement(trials: list[pl.DataFrame], method: str) -> tuple[float, int]:
    """Cohen's kappa over all samples, against both coders stacked, and the number of fixations."""
    samples = pl.concat(trials)
    found = read_fixations(
        samples["participant", "time_ms", "x", "y"], detect=method, px_per_deg=PX_PER_DEG, missing=0
    )
    labels = []
    for trial in trials:
        own = found.filter(pl.col("participant") == trial["participant"][0])
        time = trial["time_ms"].to_numpy()[:, None]
        # A fixation lasts until one period after its last sample.
        ends = (own["onset_ms"] + own["duration_ms"]).to_numpy() - np.median(np.diff(time[:, 0])) / 2
        labels.append(((time >= own["onset_ms"].to_numpy() - 1e-6) & (time < ends)).any(axis=1))
    coders = np.concatenate([samples["label_MN"] == 1, samples["label_RA"] == 1])
    return float(cohen_kappa_score(np.concatenate(labels * 2), coders)), found.height


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    trials = load(parser.parse_args().folder)
    warnings.simplefilter("ignore")
    print(
        "| Rate | Added noise, degrees | I-VT kappa | I-VT fixations | I-DT kappa | I-DT fixations |\n"
        + "|---" * 6
        + "|"
    )
    for rate, noise in CONDITIONS:
        cells = []
        for method in ("ivt", "idt"):
            randoms = [np.random.default_rng(seed) for seed in range(5 if noise else 1)]
            runs = [
                agreement([degrade(trial, rate, noise, random) for trial in trials], method)
                for random in randoms
            ]
            kappa, count = np.mean(runs, axis=0)
            cells += [f"{kappa:.3f}", f"{count:.0f}"]
        print(f"| {f'{rate} Hz' if rate else 'as recorded'} | {noise:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
