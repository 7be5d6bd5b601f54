"""Simulation-based calibration."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gazezoo.inference.testing._functions import Simulate
from gazezoo.inference.testing._harness import Statistics
from gazezoo.inference.testing._subjects import Subject, harness_for
from gazezoo.inference.testing._verdict import Verdict, difference
from gazezoo.inference.testing._zoo import Prior
from gazezoo.models import Capacity, SequenceModel
from gazezoo.models.toolkit.checks import require_count
from gazezoo.models.toolkit.metropolis import take


def calibration_test(
    kernel: Subject,
    model: SequenceModel | Callable[..., Any] | None = None,
    like: Any = None,
    *,
    simulate: Simulate | None = None,
    num_chains: int = 1000,
    num_warmup: int = 60,
    num_draws: int = 3,
    thinning: int = 30,
    capacity: Capacity | None = None,
    statistics: Statistics | None = None,
    prior: Prior | None = None,
    seed: int = 0,
) -> Verdict:
    """Whether chains that begin elsewhere reach the posterior (Talts et al. 2018).

    Each chain gets data simulated from a true state, and starts at an unrelated draw from the
    prior. The truth's rank among the chain's draws is then uniform, for every statistic. Each has
    two scores: the `rank`, which finds a bias, and the `spread`, which finds draws that are too
    narrow or too wide.

    Unlike `invariance_test`, this fails a kernel that is valid but cannot reach everything, and one
    that has not forgotten its start within `num_warmup` steps, or its last draw within `thinning`.
    The other arguments are that test's.
    """
    for name, value in (("num_warmup", num_warmup), ("num_draws", num_draws), ("thinning", thinning)):
        require_count(name, value)
    harness = harness_for(kernel, model, like, simulate, capacity, prior, statistics, seed)
    truth, starts = harness.draw(num_chains), harness.draw(num_chains)
    if truth.size != starts.size:  # Some fell beyond the arrays.
        truth, starts = (take(pairs, slice(min(truth.size, starts.size))) for pairs in (truth, starts))
    pairs, true_values = truth._replace(states=starts.states), harness.measure(truth)
    first, draws = harness.measure(pairs), []
    for steps in (num_warmup, *[thinning] * (num_draws - 1)):
        pairs = harness.advance(pairs, steps)
        draws.append(harness.measure(pairs))

    scores = {}
    for name, true in true_values.items():
        gaps = difference(np.stack([draw[name] for draw in draws]), true)
        if gaps.any():
            # Ties are broken at random, which makes the rank continuous and uniform on (-1, 1).
            rank = (gaps < 0).sum(0) + harness.rng.random(truth.size) * ((gaps == 0).sum(0) + 1)
            rank = np.where(np.isnan(gaps).any(0), np.nan, 2 * rank / (num_draws + 1) - 1)
            scores[f"{name}: rank"] = float(rank.mean() * (3 * truth.size) ** 0.5)
            scores[f"{name}: spread"] = float((1.5 * rank**2 - 0.5).mean() * (5 * truth.size) ** 0.5)
    return harness.verdict(scores, {name: difference(draws[-1][name], x) for name, x in first.items()})
