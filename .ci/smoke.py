"""Use an installed gazezoo from end to end. The argument is the folder of the tests."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path

import numpy as np
import polars as pl

import gazezoo
from gazezoo.features import read_fixations, read_words

assert Path(gazezoo.__file__).is_relative_to(sys.prefix), gazezoo.__file__
assert not any(map(find_spec, ("api", "features", "inference", "models"))), "a source folder is a global name"
stored = Path(sys.argv[1]) / "fixtures" / "format-1"
exports = run_path(f"{sys.argv[1]}/support/exports.py")


def command(*arguments):
    subprocess.run([Path(sys.executable).with_name("gazezoo"), *map(str, arguments)], check=True)


for name, (write, scale) in exports["WITH_FIXATIONS"].items():
    found = read_fixations(exports["put"](Path(name, "p01.txt"), write()))
    np.testing.assert_allclose(
        found.select("x", "y").to_numpy() * scale, np.array(exports["SCANPATH"])[:, 2:]
    )
for name, write in exports["TRANSCRIPTS"].items():
    assert exports["timed"](read_words(exports["put"](Path(name, "p01.txt"), write()))) == exports["WORDS"]

inputs = [
    part for kind in ("fixations", "words") for part in (f"--{kind}", stored / f"phases/new_{kind}.csv")
]
command("phases", *inputs, "--out", "run", "--chains", 2, "--sweeps", 60, "--warmup", 40, "--topics", 4)
assert gazezoo.load("run").to_arviz().posterior["log_density"].shape == (2, 20)
assert len(Path("run/report.html").read_text(encoding="utf-8")) > 10_000

study = gazezoo.load(stored / "expertise")
found, expected = study.classify(stored / "expertise/new_fixations.csv"), stored / "expertise/expected.csv"
np.testing.assert_allclose(found["p_expert"], pl.read_csv(expected)["p_expert"], atol=1e-6)
study.save("again")
assert len(Path("again/report.html").read_text(encoding="utf-8")) > 10_000

rows = np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([[0], [5]], 20, 0)
assert gazezoo.RVMClassifier().fit(rows, np.repeat(["a", "b"], 20)).predict([[0, 0], [5, 5]]).tolist() == [
    "a",
    "b",
]
command("expertise", "--help")
fit = gazezoo.load(stored.with_name("format-3") / "phases")
labels = fit.trials.select("participant", "trial", label="stimulus")
assert 0 < gazezoo.compare_groups(fit, labels).summary["p_groups_differ"] <= 1
assert 700 < gazezoo.find_gaze_lead(fit.data, [800], progress=False).summary["gaze_lead_ms"] < 900
print("The installed wheel works.")
