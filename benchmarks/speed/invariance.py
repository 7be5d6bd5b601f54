"""The invariance test of the two whole sweeps, on this device. Speed is worth nothing without it."""

from workloads import tiny_model

from gazezoo.inference import SMS, BlockedGibbs
from gazezoo.inference.testing import invariance_test
from gazezoo.models import Capacity


def main():
    model, like = tiny_model()
    for kernel in (
        SMS(model, capacity=Capacity(states=24, components=20, topics=20)),
        BlockedGibbs(model, capacity=Capacity(states=3, components=3, topics=3)),
    ):
        verdict = invariance_test(kernel, model, like)
        print(f"{type(kernel).__name__}: {verdict}", flush=True)
        verdict.check()
