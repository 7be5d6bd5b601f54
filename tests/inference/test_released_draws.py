"""With the same seed and settings, every model and kernel draws what it drew in the last release.

The moves and the learning that are newer defaults are switched off.
"""

import inspect

import jax
import numpy as np
import pytest

from gazezoo._archive.migrations import FORMER_SETTINGS
from gazezoo.inference import SMS, BlockedGibbs, Start, run_chains
from gazezoo.models import Capacity, PhaseHMM, StickyHMM
from support.released import released
from support.studies import small_study
from support.zoo import PAIRS, modalities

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


@pytest.mark.usefixtures("quick_compile")
@pytest.mark.parametrize(
    ("kind", "sampler"),
    [pytest.param(*pair, marks=[] if pair in EVERY_RUN else pytest.mark.long) for pair in PAIRS],
)
def test_ten_sweeps_in_float64(kind, sampler):
    present = draws(kind, sampler)
    for name, values in released(f"draws-{kind.__name__}-{sampler.__name__}", present).items():
        np.testing.assert_allclose(present[name], values, rtol=1e-8, err_msg=name)
