"""Tests that begin at exact posterior draws, and compare each with what the kernel makes of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Array

from gazezoo.inference.testing._pairs import Bench, Pairs, Prior, Subject, in_batches, raw_keys, typed
from gazezoo.inference.testing._statistics import Statistics, difference, measurer
from gazezoo.inference.testing._verdict import Verdict, paired_score
from gazezoo.models import Capacity, ChainState, SequenceModel, Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._phase.simulation import redraw


def _compare(
    bench: Bench, size: int, steps: int, step: Callable[[Pairs], Pairs], statistics: Statistics | None
) -> Verdict:
    require_count("num_steps", steps)
    measure, pairs = measurer(bench, statistics), bench.draw(size)
    before = measure(pairs)
    for _ in range(steps):
        pairs = step(pairs)
    changes = {name: difference(after, before[name]) for name, after in measure(pairs).items()}
    scores = {name: paired_score(x) for name, x in changes.items() if x.any()}
    return Verdict._of(
        scores, {name: float((x != 0).mean()) for name, x in changes.items()}, bench.infos, bench.lost
    )


def invariance_test(
    kernel: Subject,
    model: SequenceModel,
    like: Sequences,
    *,
    num_chains: int = 4000,
    num_steps: int = 3,
    capacity: Capacity | None = None,
    statistics: Statistics | None = None,
    prior: Prior | None = None,
    seed: int = 0,
) -> Verdict:
    """Whether a move or kernel leaves the model's posterior unchanged.

    States are drawn from the prior with their data, so each is an exact posterior draw. A correct
    kernel then leaves the mean of every statistic as it was. The chains are independent, so the mean
    change over its standard error is standard normal, however slowly the kernel mixes.

    Args:
        kernel: A kernel, or a move: `(key, model, state, data) -> (state, MoveInfo)`.
        model: What it is to be right for. Concentrations near 1 give the most telling draws.
        like: The shape of the data, such as `tiny_layout()`.
        num_chains: How many independent draws. Four times as many find an error half the size.
        num_steps: How often the kernel is applied to each.
        capacity: By default the kernel's, or the model's.
        statistics: `(state, data) -> {name: number}` in JAX, to add to about 40 standard ones.
            They must not depend on which slot holds what.
        prior: `(NumPy generator, number) -> (states, gaze, words)`, each with a leading axis, in
            place of `model.simulate`. One that shares no code with the kernel tests the model too.
        seed: Fixes the result.
    """
    bench = Bench(kernel, model, like, capacity, prior, seed)
    return _compare(bench, num_chains, num_steps, bench.advance, statistics)


def geweke_test(
    kernel: Subject,
    model: SequenceModel,
    like: Sequences,
    *,
    num_chains: int = 4000,
    num_steps: int = 10,
    capacity: Capacity | None = None,
    statistics: Statistics | None = None,
    prior: Prior | None = None,
    observe: Callable[[np.random.Generator, ChainState], tuple[Any, Any]] | None = None,
    seed: int = 0,
) -> Verdict:
    """`invariance_test` with the data drawn afresh after every step (Geweke 2004).

    The data then no longer hold a chain in place, so a small error adds up. `observe`, as
    `(NumPy generator, states) -> (gaze, words)`, replaces the model's own way to draw them.
    """
    bench = Bench(kernel, model, like, capacity, prior, seed)

    @in_batches
    def simulate(key: Array, state: ChainState) -> tuple[Array, Array]:
        data = redraw(typed(key), model, state, like)
        return data.gaze, data.words

    def step(pairs: Pairs) -> Pairs:
        states, rng = bench.advance(pairs).states, bench.rng
        return Pairs(
            states, *(observe(rng, states) if observe else simulate(raw_keys(rng, pairs.size), states))
        )

    return _compare(bench, num_chains, num_steps, step, statistics)
