"""A choice among starts: each chain goes on from the best of several short runs."""

from collections import deque
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gazezoo._fit.schedule import Schedule
from gazezoo._fit.scores import of_draws
from gazezoo.inference._drivers.chains import Progress, run_chains
from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.models import Capacity, SequenceModel, Sequences, States

_SWEEPS, _SCORED, _OF_FIXED_STATES = 90, 5, 8


def default_starts(model: SequenceModel) -> int:
    """A fixed number of states has no split or merge with which to leave a poor mode."""
    is_fixed = any(isinstance(stream, States) and stream.num_states for stream in model.streams.values())
    return _OF_FIXED_STATES if is_fixed else 1


def best_starts(
    model: SequenceModel,
    kernel: PhaseKernel,
    data: Sequences,
    schedule: Schedule,
    num_warmup: int,
    mesh: Mesh | None,
    update: Callable[[int, int], None],
) -> list[Progress]:
    """By the training score of their last draws. The sweeps of a run are counted from here."""
    key, sweeps = jax.random.key(schedule.seed, impl="threefry2x32"), max(1, min(_SWEEPS, num_warmup))
    tries, scores, room = [], [], kernel.capacity
    run = partial(run_chains, num_chains=schedule.num_chains, num_sweeps=sweeps, num_warmup=num_warmup)
    for number in range(schedule.num_starts):
        update(number, schedule.num_starts)
        own = jax.random.fold_in(key, schedule.num_chains + number)
        last = deque(run(own, kernel, data, mesh=mesh), _SCORED)
        each = (of_draws(model, sweep.draws, data) for sweep in last)
        scores.append(sum(each, np.zeros(1)).sum(-1))
        tries.append(last[-1].progress)
        room = Capacity(**{axis: max(size, room[axis]) for axis, size in last[-1].capacity.items()})
    chosen = (tries[number][chain] for chain, number in enumerate(np.argmax(scores, 0)))
    return [one._replace(chain=model.grow(one.chain, room), sweep=jnp.int32(0)) for one in chosen]
