"""With the same seed and settings, every model and kernel draws what is pinned in tests/fixtures/draws.

The pins show that a refactoring has changed no sampler. After a change that is meant to alter the draws,
run these tests with GAZEZOO_RECORD=1. The moves and the learning that format 1 lacked are switched off.
"""

import inspect
import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest

from gazezoo._archive.migrations import FORMER_SETTINGS
from gazezoo.inference import SMS, BlockedGibbs, Start, run_chains
from gazezoo.models import Capacity, PhaseHMM, StickyHMM
from support.studies import small_study
from support.zoo import PAIRS, modalities

PINS = Path(__file__).parents[1] / "fixtures" / "draws"
EVERY_RUN = (PhaseHMM, SMS), (StickyHMM, BlockedGibbs)


def draws(kind, sampler):
    with jax.enable_x64():
        data = small_study(**modalities(kind))
        room = Capacity(states=24, components=40, topics=24)
        learned = [name for name in kind.for_data(data).hyperpriors if name != "mean_precision"]
        former = {
            name: x
            for name, x in FORMER_SETTINGS["sampler"].items()
            if name in inspect.signature(sampler).parameters
        }
        kernel = sampler(
            kind.for_data(data, learn=learned), start=Start(states=3, topics=3), capacity=room, **former
        )
        sweeps = list(run_chains(jax.random.key(0), kernel, data, num_sweeps=10, num_warmup=4))
    sites = {name: [sweep.sites[name].item() for sweep in sweeps] for name in sweeps[0].sites}
    return sites | {name: labels.tolist() for name, labels in sweeps[-1].states[0].labels._asdict().items()}


@pytest.mark.parametrize(
    ("kind", "sampler"),
    [pytest.param(*pair, marks=[] if pair in EVERY_RUN else pytest.mark.long) for pair in PAIRS],
)
def test_ten_sweeps_in_float64(kind, sampler):
    present, path = draws(kind, sampler), PINS / f"{kind.__name__}-{sampler.__name__}.json"
    if os.environ.get("GAZEZOO_RECORD"):
        lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in sorted(present.items()))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        pytest.skip("recorded, and so not checked")
    for name, values in json.loads(path.read_text()).items():
        np.testing.assert_allclose(present[name], values, rtol=1e-8, err_msg=name)
