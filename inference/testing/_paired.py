"""Tests that begin at exact posterior draws, and compare each with what the kernel makes of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gazezoo.inference.testing._functions import Simulate
from gazezoo.inference.testing._harness import Harness, Pairs, Statistics
from gazezoo.inference.testing._subjects import Subject, harness_for
from gazezoo.inference.testing._verdict import Verdict, difference, paired_score, resolution
from gazezoo.inference.testing._zoo import Observe, Prior, ZooHarness
from gazezoo.models import Capacity, InputError, SequenceModel, Sequences
from gazezoo.models.toolkit.checks import require_count


def _compare(harness: Harness, size: int, move: Callable[[Pairs], Pairs]) -> Verdict:
    pairs = harness.draw(size)
    before = harness.measure(pairs)
    after = harness.measure(move(pairs))
    if before.keys() != after.keys():
        raise InputError("The statistics have other names or shapes after the steps than before them.")
    changes = {name: difference(after[name], old) for name, old in before.items()}
    scores = {name: paired_score(x) for name, x in changes.items() if x.any()}
    return replace(harness.verdict(scores, changes), resolution=resolution(before, changes))


def invariance_test(
    kernel: Subject,
    model: SequenceModel | Callable[..., Any] | None = None,
    like: Any = None,
    *,
    simulate: Simulate | None = None,
    num_chains: int = 4000,
    num_steps: int = 3,
    capacity: Capacity | None = None,
    statistics: Statistics | None = None,
    prior: Prior | None = None,
    seed: int = 0,
) -> Verdict:
    """Whether a sampler leaves its model's posterior unchanged.

    States are drawn from the prior with their data, so each is an exact posterior draw. A correct
    kernel then leaves the mean of every statistic as it was. The chains are independent, so the mean
    change over its standard error is standard normal, however slowly the kernel mixes.

    Examples:
        >>> import jax
        >>> def simulate(key):
        ...     mean, noise = jax.random.normal(key, (2,))
        ...     return mean, mean + noise
        >>> def step(key, mean, y):
        ...     return y / 2 + jax.random.normal(key) / 2**0.5
        >>> def statistics(mean, y):
        ...     return {"mean": mean, "misfit": (y - mean) ** 2}
        >>> invariance_test(step, simulate=simulate, statistics=statistics).passed
        True

    Args:
        kernel: A plain function `(key, state, data) -> state`, with `simulate`. Or any NumPyro kernel,
            ours included, which runs with no warm-up. Or a move: `(key, model, state, data) ->
            (state, MoveInfo)`.
        model: What a move or kernel is to be right for, by default the kernel's own. Concentrations
            near 1 give the most telling draws.
        like: Data of the shape to test on, such as `tiny_layout()`. For a NumPyro model, its
            arguments: one value, a tuple of them, or a dict of keywords. What it observes is drawn anew.
        simulate: `key -> (state, data)`, a draw from the prior with data from it. Functions that JAX
            cannot compile run in a Python loop, and their states may be any objects.
        num_chains: How many independent draws. Four times as many find an error half the size.
        num_steps: How often the kernel is applied to each.
        capacity: For a `SequenceModel`. By default the kernel's, or the model's.
        statistics: `(state, data) -> {name: number or array}`. For plain functions they replace the
            standard ones, and otherwise they add to them. Those of a `SequenceModel` must not depend on
            which slot holds what. Those of a NumPyro model get dicts of its latent and observed sites.
        prior: `(NumPy generator, number) -> (states, values)`, where the second has each stream's values
            by its name, all with a leading axis, in place of a `SequenceModel`'s `simulate`. One that
            shares no code with the kernel tests the model too.
        seed: Fixes the result.
    """
    require_count("num_steps", num_steps)
    harness = harness_for(kernel, model, like, simulate, capacity, prior, statistics, seed)
    return _compare(harness, num_chains, lambda pairs: harness.advance(pairs, num_steps))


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
    observe: Observe | None = None,
    seed: int = 0,
) -> Verdict:
    """`invariance_test` with the data drawn afresh after every step (Geweke 2004).

    The data then no longer hold a chain in place, so a small error adds up. `observe`, as
    `(NumPy generator, states) -> values`, replaces the model's own way to draw them.
    It takes a move or a kernel of ours, with a `SequenceModel`.
    """
    require_count("num_steps", num_steps)
    harness = harness_for(kernel, model, like, None, capacity, prior, statistics, seed)
    if not isinstance(harness, ZooHarness):
        raise InputError("geweke_test takes a move or a kernel on a SequenceModel. Use invariance_test.")

    def move(pairs: Pairs) -> Pairs:
        for _ in range(num_steps):
            pairs = harness.with_new_data(harness.advance(pairs, 1), observe)
        return pairs

    return _compare(harness, num_chains, move)
