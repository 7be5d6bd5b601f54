"""The frame of the moves that hand whole components from state to state.

Such moves never change a component's points. So its statistics are gathered once, it keeps one
number through all attempts, and only its owner changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._moves.move import states_for
from gazezoo.models import ChainState, SequenceModel, Sequences, SharedStates, States
from gazezoo.models.toolkit.metropolis import MoveInfo, choose, repeat
from gazezoo.models.toolkit.random import subkey, uniform


class Grouping(NamedTuple):
    """What these moves change."""

    owner: Int[Array, " components"]
    log_weights: Float[Array, " states+1"]
    centres: Array
    counts: Int[Array, "groups phases states+1 states"]


class Catalogue(NamedTuple):
    """What they leave alone. Components are listed in the order of their slots."""

    stream: States
    data: Sequences
    phase: Int[Array, " steps"]
    component: Int[Array, " items"]
    slots: Int[Array, "states slots"]
    """The size of the component in each slot, before any move."""
    statistics: Any

    @property
    def sizes(self) -> Int[Array, " components"]:
        return self.slots.ravel()

    def state_sizes(self, grouping: Grouping) -> Int[Array, " states"]:
        return jax.ops.segment_sum(self.sizes, grouping.owner, len(self.slots))

    def uniform(self, key: PRNGKeyArray) -> Float[Array, " components"]:
        return uniform(key, self.slots.shape).ravel()

    def pick(self, uniform_draw: Float[Array, ""], among: Bool[Array, " components"]) -> Int[Array, ""]:
        """Return one of the components, uniformly, by its rank."""
        rank = jnp.minimum(jnp.floor(uniform_draw * among.sum()), among.sum() - 1)
        return (jnp.cumsum(among) > rank).argmax()

    def group(
        self, owner: Int[Array, " components"], log_weights: Float[Array, " states+1"], centres: Array
    ) -> Grouping:
        owner = owner.astype(jnp.int32)
        counts = self.stream.counts(self.phase, owner[self.component], self.data, len(self.slots))
        return Grouping(owner, log_weights, centres, counts)

    def log_transition_change(self, old: Grouping, new: Grouping) -> Float[Array, ""]:
        urns = self.stream.urns
        return urns(old.counts, old.log_weights).log_change_to(urns(new.counts, new.log_weights))


Attempt = Callable[[Catalogue, PRNGKeyArray, Grouping], tuple[Grouping, MoveInfo]]


def attempt_each(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    name: str | None,
    plan: Sequence[tuple[Attempt, int]],
) -> tuple[ChainState, list[MoveInfo]]:
    """Repeat each kind of attempt so many times, then give the components their new slots."""
    stream = states_for("regroup", model, state, name)
    shared, labels = (own := state.of(stream)).kept, own.labels
    slots, width = stream.component_sizes(shared, labels, data), shared.max_components
    statistics = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), stream.statistics(shared, labels, data))
    catalogue = Catalogue(
        stream, data, labels.phase, labels.state * width + labels.component, slots, statistics
    )
    grouping = catalogue.group(jnp.arange(slots.size) // width, shared.log_weights, shared.centres)

    infos = []
    for kind, (attempt, attempts) in enumerate(plan):
        grouping, info = repeat(subkey(key, kind), partial(attempt, catalogue), grouping, attempts)
        infos.append(info)

    owned = (grouping.owner == jnp.arange(len(slots))[:, None]) & (catalogue.sizes > 0)
    slot = jnp.cumsum(owned, -1, jnp.int32)[grouping.owner, jnp.arange(slots.size)] - 1
    # Padding may name an empty component. Were its slot -1, it would be counted in another state's last.
    slot = jnp.maximum(slot, 0)
    labels = labels._replace(state=grouping.owner[catalogue.component], component=slot[catalogue.component])
    moved = replace(own, labels=labels, kept=SharedStates(grouping.log_weights, grouping.centres, width))
    no_room = (owned.sum(-1) > width).any()
    infos[0] = infos[0].add(stream.info(component=no_room))
    return state.updated(stream, choose(no_room, own, moved)), infos
