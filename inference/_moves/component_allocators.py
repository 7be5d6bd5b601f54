"""Three ways to divide a set of points between two anchors, in every state at once.

An allocator sees the set, its anchors and the state's centre. It never looks at the present
division to build its probabilities: for a merge it only evaluates them there.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from gazezoo.models import Family, InputError, Items, Sequences, States
from gazezoo.models._base.blocks import Blocks
from gazezoo.models._base.linalg import total
from gazezoo.models.toolkit.metropolis import choose, take
from gazezoo.models.toolkit.numerics import log_beta
from gazezoo.models.toolkit.random import subkey, uniform, uniform_at

_FITTING_ROUNDS = 8
_LARGEST_LOG_ODDS = 10


Cells = Bool[Array, "blocks width"]


class Points(NamedTuple):
    """A stream's points, sorted by state."""

    blocks: Blocks
    rows: Float[Array, "row blocks width"]
    sequence: Int[Array, "blocks width"]
    position: Int[Array, "blocks width"]
    every: Items

    @classmethod
    def of(cls, stream: States, state: Int[Array, " items"], size: int, data: Sequences) -> "Points":
        every, line = stream.channel(data).items, stream.channel(data).timeline
        blocks = Blocks.of(every.only_real(state, size), size)
        laid_out = map(blocks.lay_out, (stream.rows(data), line.sequence, line.position))
        return cls(blocks, next(laid_out), next(laid_out), next(laid_out), replace(every, real=None))

    def uniform(self, key: PRNGKeyArray) -> Float[Array, "blocks width"]:
        return uniform_at(key, self.sequence, self.position)

    def sum(self, values: Shaped[Array, "blocks width"]) -> Shaped[Array, " states"]:
        """By state, on all devices together. The values must be 0 in the padding."""
        return self.every.total(self.blocks.sums(values)[:, 0])

    def statistics(self, family: Family, weights: Float[Array, "2 blocks width"]) -> Any:
        """By side and state."""
        own = jax.vmap(family.gather_blocks, (None, None, 0))(self.rows, self.blocks, weights)
        return self.every.merge(own, jax.vmap(jax.vmap(family.combine)))


class Division(NamedTuple):
    """Each state's set, to be divided into sides A and B."""

    member: Cells
    anchors: Float[Array, "2 states row"]
    centres: Array
    free: Cells
    """The members other than the anchors."""
    forced: Cells
    """Points whose side is given: the anchors, and every point of a state that proposes a merge."""
    forced_to_b: Cells
    size: Int[Array, " states"]

    def side(self, drawn: Cells) -> Cells:
        return self.member & jnp.where(self.forced, self.forced_to_b, drawn)

    def sizes(self, in_b: Cells, points: Points) -> Int[Array, "2 states"]:
        of_b = points.sum(in_b.astype(jnp.int32))
        return jnp.stack([self.size - of_b, of_b])

    def weights(self, share_of_b: Float[Array, "blocks width"]) -> Float[Array, "2 blocks width"]:
        is_b = jnp.arange(2)[:, None, None] == 1
        return jnp.where(self.member, jnp.where(is_b, share_of_b, 1 - share_of_b), 0)


Allocation = tuple[Cells, Float[Array, " states"]]
"""Which points are on side B, and the log probability of each state's division."""


def fitted(key: PRNGKeyArray, family: Family, task: Division, points: Points) -> Allocation:
    """Fit two components softly, then let each point choose by itself. This one finds splits."""
    state = points.blocks.segment
    place = jax.vmap(family.proposal_coordinates)(jnp.moveaxis(points.rows, 0, -1))
    gaps = (place - family.proposal_coordinates(anchor)[state, None] for anchor in task.anchors)
    to_a, to_b = (total(jnp.where(jnp.isnan(gap), 0, gap) ** 2) for gap in gaps)

    def score(log_size: Array, predictors: Any) -> Array:
        fits = jax.vmap(jax.vmap(family.log_proposal_fit, (None, 1)), (0, 1))(
            take(predictors, state), points.rows
        )
        return jnp.add(points.blocks.spread(log_size), fits)

    def refit(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        weights = task.weights(carry[1])
        predictors = jax.vmap(jax.vmap(family.proposal_summary), (0, None))(
            points.statistics(family, weights), task.centres
        )
        sides = jnp.log(points.every.total(points.blocks.sums(*weights))).T, predictors
        odds = score(*take(sides, 1)) - score(*take(sides, 0))
        log_odds = jnp.where(task.free, jnp.clip(odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS), 0)
        return log_odds, jnp.where(task.free, jax.nn.sigmoid(log_odds), task.forced_to_b)

    nearest = jnp.where(task.free, to_b < to_a, task.forced_to_b).astype(float)
    log_odds, share = lax.fori_loop(0, _FITTING_ROUNDS, refit, (nearest, nearest))
    in_b = task.side(points.uniform(key) < share)
    return in_b, points.sum(jnp.where(task.free, jax.nn.log_sigmoid(jnp.where(in_b, log_odds, -log_odds)), 0))


def random(key: PRNGKeyArray, family: Family, task: Division, points: Points) -> Allocation:
    """Send a uniformly drawn share of the points to B. This one merges near-duplicates."""
    share = uniform(subkey(key, "share"), task.size.shape)
    in_b = task.side(points.uniform(subkey(key, "side")) < points.blocks.spread(share))
    return in_b, log_beta(*jnp.maximum(task.sizes(in_b, points), 1))


def sequential(key: PRNGKeyArray, family: Family, task: Division, points: Points) -> Allocation:
    """The published one: seat the points one by one in random order, by their predictive density."""
    if points.every.axis is not None:
        raise InputError('The "sequential" allocator cannot run on sequences that are spread over devices.')
    single_of, uniform_draw = jax.vmap(family.summarise), points.uniform(subkey(key, "side"))

    def seat(
        carry: tuple[Any, Array, Array], point: tuple[Array, ...]
    ) -> tuple[tuple[Any, Array, Array], Array]:
        statistics, sizes, log_probability = carry
        state, free = points.blocks.segment[point[0]], task.free[point]
        sides, single = take(statistics, state), single_of(jnp.tile(points.rows[:, *point], (2, 1, 1)))
        score = jnp.log(sizes[state]) - jax.vmap(family.log_split_ratio, (0, 0, None))(
            sides, single, task.centres[state]
        )
        log_odds = score[1] - score[0]
        to_b = jnp.where(
            task.forced[point], task.forced_to_b[point], uniform_draw[point] < jax.nn.sigmoid(log_odds)
        )
        joins = free & jnp.stack([~to_b, to_b])
        sides = choose(joins, jax.vmap(family.combine)(sides, single), sides)
        log_choice = jnp.where(free, jax.nn.log_sigmoid(jnp.where(to_b, log_odds, -log_odds)), 0)
        statistics = jax.tree.map(lambda every, one: every.at[state].set(one), statistics, sides)
        return (statistics, sizes.at[state].add(joins), log_probability.at[state].add(log_choice)), to_b

    order = jnp.unravel_index(jnp.argsort(points.uniform(subkey(key, "order")).ravel()), task.member.shape)
    start = (
        jax.vmap(single_of, 1)(task.anchors[:, :, None]),
        jnp.ones((len(task.size), 2)),
        jnp.zeros(len(task.size)),
    )
    (_, _, log_probability), to_b = lax.scan(seat, start, order)
    return task.side(jnp.zeros_like(task.member).at[order].set(to_b)), log_probability


ALLOCATORS: dict[str, Callable[[PRNGKeyArray, Family, Division, Points], Allocation]] = {
    "fitted": fitted,
    "random": random,
    "sequential": sequential,
}
