"""The invariance test of the two whole sweeps, on this device. Speed is worth nothing without it."""

from gazezoo.inference import SMS, BlockedGibbs
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.models import Capacity, PhaseHMM


def main():
    like = tiny_layout(vocabulary_size=3)
    concentrations = {f"{name}_concentration": 0.5 for name in ("state", "component", "topic", "word")}
    model = PhaseHMM.for_data(
        like,
        2,
        **concentrations,
        transition_concentration=1.5,
        state_stickiness=0.7,
        anchor_ends=False,
        learn=(),
    )
    for kernel in (
        SMS(
            model, capacity=Capacity(states=20, components=18, topics=18), slice_cap=0.2, split_merge_rounds=1
        ),
        BlockedGibbs(model, capacity=Capacity(states=3, components=3, topics=3)),
    ):
        verdict = invariance_test(kernel, model, like)
        print(f"{type(kernel).__name__}: {verdict}", flush=True)
        verdict.check()
