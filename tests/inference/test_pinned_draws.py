"""With the same seed and settings, every model and kernel draws what is pinned in tests/fixtures/draws.

The pins show that a refactoring has changed no sampler. To record them, run with GAZEZOO_RECORD=1.
"""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest

from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start, run_chains
from gazezoo.models import (
    DPMixture,
    HDPTopics,
    NestedHMM,
    Observed,
    PhaseHMM,
    Sequences,
    States,
    StickyHMM,
    Topics,
    compose,
)
from support.own_models import Cycle, Pupil

PINS = Path(__file__).parents[1] / "fixtures" / "draws"


def study(gaze=True, words=True, columns=False, **options):
    rng = np.random.default_rng(0)
    state = (rng.random((6, 25)) < 0.2).cumsum(1) % 3
    points = 3.0 * state[..., None] + rng.normal(size=(6, 25, 2))
    spoken = np.where(
        rng.random((6, 25, 2)) < 0.4, -1, 3 * state[..., None] + rng.integers(4, size=(6, 25, 2))
    )
    noise = rng.normal(size=(3, 6, 25))
    pulse = np.where(rng.random((6, 25)) < 0.2, np.nan, state + noise[2])
    return Sequences.from_arrays(
        points if gaze else None,
        spoken if words else None,
        has_gaze=rng.random((6, 25)) < 0.9 if gaze else None,
        lengths=[25, 20, 25, 11, 25, 17],
        context=np.arange(6) % 2,
        columns={"pupil": state + noise[0], "light": noise[1], "pulse": pulse} if columns else None,
        **options,
    )


def composed(data):
    parts = {"gaze": States("student-t", mixtures=False), "words": Topics(contexts=False)}
    return compose(data, phases=Cycle(2), pupil=Pupil(), pulse=Observed(), **parts)


CASES = {
    "phases": ({"group": np.arange(6) // 3}, lambda d: SMS(PhaseHMM.for_data(d, keywords={2: 2}))),
    "blocked": (
        {"topic_per": "step"},
        lambda d: BlockedGibbs(PhaseHMM.for_data(d, preset="published"), start=Start(phases_by="clusters")),
    ),
    "ordered": ({}, lambda d: Beam(PhaseHMM.for_data(d, ordered=True, num_states=3))),
    "mixture": ({"words": False}, lambda d: SplitMerge(DPMixture.for_data(d))),
    "sticky": (
        {"words": False},
        lambda d: Beam(
            StickyHMM.for_data(
                d, emissions="autoregressive", learn=["transition_concentration", "state_stickiness"]
            )
        ),
    ),
    "nested": ({"words": False}, lambda d: BlockedGibbs(NestedHMM.for_data(d, emissions="diagonal"))),
    "documents": ({"gaze": False}, lambda d: Beam(HDPTopics.for_data(d))),
    "composed": ({"columns": True}, lambda d: Beam(composed(d))),
}


def draws(options, make):
    with jax.enable_x64():
        data = study(**options)
        kernel = make(data)
        sweeps = list(run_chains(jax.random.key(0), kernel, data, num_sweeps=12, num_warmup=6))
        model, state = getattr(kernel.model, "func", kernel.model), sweeps[-1].states[0]
        scores = model.log_likelihood(sweeps[-1].draws[0].parameters, data).tolist()
    sites = {name: [sweep.sites[name].tolist() for sweep in sweeps] for name in sweeps[0].sites}
    labels = {name: getattr(state.labels, name, ()) for name in ("phase", "state", "component", "topic")}
    return sites | {name: own.tolist() for name, own in labels.items() if len(own)} | {"scores": scores}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_twelve_sweeps_in_float64(case):
    jax.config.update("jax_disable_most_optimizations", True)
    present, path = draws(*CASES[case]), PINS / f"{case}.json"
    if os.environ.get("GAZEZOO_RECORD"):
        lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in sorted(present.items()))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        pytest.skip("recorded, and so not checked")
    pinned = json.loads(path.read_text())
    assert present.keys() == pinned.keys()
    for name, values in pinned.items():
        np.testing.assert_allclose(present[name], values, rtol=1e-8, err_msg=name)
