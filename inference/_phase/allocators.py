"""Three ways to divide a set of points between two anchors, in every state at once.

An allocator sees the set, its anchors and the state's centre. It never looks at the present
division to build its probabilities: for a merge it only evaluates them there.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import choose, take
from gazezoo.models import Family, Sequences
from gazezoo.models import _gpu as gpu
from gazezoo.models._errors import InputError
from gazezoo.models._linalg import total
from gazezoo.models._numerics import log_beta
from gazezoo.models._phase.emissions import rows, segment_statistics
from gazezoo.models._random import subkey, uniform

_FITTING_ROUNDS = 8
_LARGEST_LOG_ODDS = 10


class Division(NamedTuple):
    """Each state's set, to be divided into sides A and B."""

    state: Int[Array, " gaze"]
    member: Bool[Array, " gaze"]
    anchors: Float[Array, "2 states row"]
    centres: Array
    free: Bool[Array, " gaze"]
    """The members other than the anchors."""
    forced: Bool[Array, " gaze"]
    """Points whose side is given: the anchors, and every point of a state that proposes a merge."""
    forced_to_b: Bool[Array, " gaze"]

    @property
    def num_states(self) -> int:
        return self.anchors.shape[1]

    def side(self, drawn: Bool[Array, " gaze"]) -> Bool[Array, " gaze"]:
        return self.member & jnp.where(self.forced, self.forced_to_b, drawn)

    def sizes(self, in_b: Bool[Array, " gaze"], data: Sequences) -> Int[Array, "2 states"]:
        side = jnp.where(self.member, in_b.astype(jnp.int32), 2)
        return data._all_points.count((2, self.num_states), side, self.state)


Allocation = tuple[Bool[Array, " gaze"], Float[Array, " states"]]
"""Which points are on side B, and the log probability of each state's division."""


def fitted(key: PRNGKeyArray, family: Family, task: Division, data: Sequences) -> Allocation:
    """Fit two components softly, then let each point choose by itself. This one finds splits."""
    size, every, points = task.num_states, data._all_points, rows(family, data)
    place = family._coordinates(points)
    gaps = (place - family._coordinates(anchor)[task.state] for anchor in task.anchors)
    to_a, to_b = (total(jnp.where(jnp.isnan(gap), 0, gap) ** 2) for gap in gaps)

    def fit(weights: Array) -> tuple[Array, Any]:
        statistics = segment_statistics(family, data, task.state, size, weights)
        log_size = jnp.log(every.segment_sum(weights, task.state, size))
        return log_size, jax.vmap(family._predictor)(statistics, task.centres)

    def score(side: tuple[Array, Any]) -> Array:
        log_size, predictors = take(side, task.state)
        return jnp.add(log_size, jax.vmap(family._log_predictive)(predictors, points))

    def refit(_: int, log_odds: Array) -> Array:
        share = jnp.where(task.free, jax.nn.sigmoid(log_odds), task.forced_to_b)
        weights = jnp.where(task.member, jnp.stack([1 - share, share]), 0)
        # In turn on a CPU: side by side, their sums would cost a transpose of all the points.
        sides = gpu.either(lambda: jax.vmap(fit)(weights), lambda: lax.map(fit, weights))
        for_a, for_b = score(take(sides, 0)), score(take(sides, 1))
        return jnp.where(task.free, jnp.clip(for_b - for_a, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS), 0)

    log_odds = lax.fori_loop(
        0, _FITTING_ROUNDS, refit, jnp.where(to_b < to_a, jnp.inf, -jnp.inf).astype(float)
    )
    in_b = task.side(data._gaze_timeline.uniform(key) < jax.nn.sigmoid(log_odds))
    log_choice = jnp.where(task.free, jax.nn.log_sigmoid(jnp.where(in_b, log_odds, -log_odds)), 0)
    return in_b, every.segment_sum(log_choice, task.state, size)


def random(key: PRNGKeyArray, family: Family, task: Division, data: Sequences) -> Allocation:
    """Send a uniformly drawn share of the points to B. This one merges near-duplicates."""
    share = uniform(subkey(key, "share"), (task.num_states,))
    in_b = task.side(data._gaze_timeline.uniform(subkey(key, "side")) < share[task.state])
    return in_b, log_beta(*jnp.maximum(task.sizes(in_b, data), 1))


def sequential(key: PRNGKeyArray, family: Family, task: Division, data: Sequences) -> Allocation:
    """The published one: seat the points one by one in random order, by their predictive density."""
    if data._shard is not None:
        raise InputError('The "sequential" allocator cannot run on sequences that are spread over devices.')
    timeline, points, single_of = data._gaze_timeline, rows(family, data), jax.vmap(family.summarise)
    uniform_draw = timeline.uniform(subkey(key, "side"))

    def seat(carry: tuple[Any, Array, Array], point: Array) -> tuple[tuple[Any, Array, Array], Array]:
        statistics, sizes, log_probability = carry
        state, free = task.state[point], task.free[point]
        sides, single = take(statistics, state), single_of(points[jnp.stack([point, point]), None])
        score = jnp.log(sizes[state]) - jax.vmap(family._log_split_ratio, (0, 0, None))(
            sides, single, task.centres[state]
        )
        log_odds = score[1] - score[0]
        to_b = jnp.where(
            task.forced[point], task.forced_to_b[point], uniform_draw[point] < jax.nn.sigmoid(log_odds)
        )
        joins = free & jnp.stack([~to_b, to_b])
        sides = choose(joins, jax.vmap(family._combine)(sides, single), sides)
        log_choice = jnp.where(free, jax.nn.log_sigmoid(jnp.where(to_b, log_odds, -log_odds)), 0)
        statistics = jax.tree.map(lambda every, one: every.at[state].set(one), statistics, sides)
        return (statistics, sizes.at[state].add(joins), log_probability.at[state].add(log_choice)), to_b

    order = jnp.argsort(timeline.uniform(subkey(key, "order")))
    start = (
        jax.vmap(single_of, 1)(task.anchors[:, :, None]),
        jnp.ones((task.num_states, 2)),
        jnp.zeros(task.num_states),
    )
    (_, _, log_probability), to_b = lax.scan(seat, start, order)
    return task.side(jnp.zeros_like(to_b).at[order].set(to_b)), log_probability


ALLOCATORS: dict[str, Callable[[PRNGKeyArray, Family, Division, Sequences], Allocation]] = {
    "fitted": fitted,
    "random": random,
    "sequential": sequential,
}
