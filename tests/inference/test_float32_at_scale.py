"""At a million steps, float32 gives what float64 does."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gazezoo.inference import (
    MoveInfo,
    draw_parameters,
    relocate,
    split_merge,
    switch,
    update_concentrations,
)
from gazezoo.models import Capacity, ChainState, Labels, LabelStep, NestedHMM, Sequences, SharedStates
from gazezoo.models.toolkit import numerics

KEY = jax.random.key(0)
SHAPE, ROOM = (2000, 500), Capacity(states=8, components=6)


def study():
    """Four sticky states of two components, far from the origin. The last state is held as two twins."""
    rng = np.random.default_rng(0)
    state = ((rng.random(SHAPE) < 0.2) * rng.integers(4, size=SHAPE)).cumsum(1) % 4
    component = rng.integers(2, size=SHAPE)
    points = 500 + np.stack([6.0 * state, 3.0 * component], -1) + rng.normal(size=(*SHAPE, 2))
    data = Sequences.from_arrays(points.astype(np.float32))
    component += 2 * ((state == 3) & (rng.random(SHAPE) < 0.5))
    labels = jax.tree.map(
        lambda x: jnp.asarray(x.ravel(), jnp.int32), Labels(phase=0 * state, state=state, component=component)
    )
    centres = jnp.asarray(
        500 + np.stack([6.0 * np.arange(ROOM.states), np.full(ROOM.states, 1.5)], -1), float
    )
    shared = SharedStates(jnp.log(jnp.array([0.24] * 4 + [0.0] * 4 + [0.04])), centres, ROOM.components)
    model = NestedHMM.for_data(data, learn=["transition_concentration"])
    return (
        model,
        ChainState(labels, {"gaze": shared}, {"transition_concentration": jnp.asarray(1.0, float)}),
        data,
    )


def in_both_precisions(function):
    results = []
    for wide in (False, True):
        with jax.enable_x64(wide):
            results.append(jax.device_get(jax.jit(lambda *given: function(*given))(*study())))
    return results


def test_the_sums_keep_their_digits(monkeypatch):
    def error():
        narrow, wide = in_both_precisions(
            lambda model, state, data: (
                model.streams["gaze"].statistics(state.gaze, state.labels, data).scatter[:4, :2, 0, 0]
            )
        )
        return np.abs(narrow / wide - 1).max()

    assert error() < 2e-6
    monkeypatch.setattr(numerics, "_BUCKET", 10**7)
    assert error() > 2e-6


@pytest.mark.long
def test_the_labels_and_the_acceptance_ratios(monkeypatch):
    ratios, right = [], MoveInfo.of.__func__

    def recording(cls, proposed=False, accepted=False, log_ratio=0.0, **overflow):
        if proposed is not False:
            jax.debug.callback(ratios.extend, jnp.where(proposed, log_ratio, 0).ravel(), ordered=True)
        return right(cls, proposed, accepted, log_ratio, **overflow)

    monkeypatch.setattr(MoveInfo, "of", classmethod(recording))

    def everything(model, state, data):
        for number, move in enumerate((split_merge, switch, relocate, update_concentrations)):
            options = {split_merge: {"rounds": 3}, update_concentrations: {}}.get(move, {"attempts": 8})
            move(jax.random.fold_in(KEY, number), model, state, data, **options)
        gaze = draw_parameters(KEY, model, state, data).gaze
        labels, _ = model.streams["gaze"].draw_labels(
            LabelStep(KEY, gaze, state.labels, 0.01), state.labels.phase, data
        )
        return labels, model.log_joint(replace(state, labels=labels), data)

    (narrow, low), (wide, high) = in_both_precisions(everything)
    flipped = np.mean((narrow.state != wide.state) | (narrow.component != wide.component))
    ours, exact = np.split(np.array(ratios, float), 2)
    matters = np.abs(exact) < 100
    errors = np.abs(ours - exact)
    print(f"flipped {flipped:.1e}; error of {(matters & (exact != 0)).sum()}: {errors[matters].max():.3f}")
    assert flipped < 1e-3
    assert low == pytest.approx(high, rel=1e-4)
    assert (matters & (exact != 0)).sum() >= 2
    assert errors[matters].max() < 0.1
    np.testing.assert_allclose(ours[~matters], exact[~matters], rtol=0.01)
