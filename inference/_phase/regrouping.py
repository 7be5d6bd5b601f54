"""The frame of the moves that hand whole components from state to state.

Such moves never change a component's points. So its statistics are gathered once, it keeps one
number through all attempts, and only its owner changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, choose, require_mixtures
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._phase.emissions import component_statistics
from gazezoo.models._phase.states import TransitionCounts
from gazezoo.models._phase.variables import SharedStates
from gazezoo.models._random import subkey, uniform


class Grouping(NamedTuple):
    """What these moves change."""

    owner: Int[Array, " components"]
    log_weights: Float[Array, " states+1"]
    centres: Array
    counts: TransitionCounts


class Catalogue(NamedTuple):
    """What they leave alone. Components are listed in the order of their slots."""

    model: SequenceModel
    data: Sequences
    phase: Int[Array, " steps"]
    component: Int[Array, " gaze"]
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
        """One of the components, uniformly, by its rank."""
        rank = jnp.minimum(jnp.floor(uniform_draw * among.sum()), among.sum() - 1)
        return (jnp.cumsum(among) > rank).argmax()

    def group(
        self, owner: Int[Array, " components"], log_weights: Float[Array, " states+1"], centres: Array
    ) -> Grouping:
        owner = owner.astype(jnp.int32)
        counts = self.model.states.counts(
            self.phase, owner[self.component], self.data, self.model.num_phases, len(self.slots)
        )
        return Grouping(owner, log_weights, centres, counts)

    def log_transition_change(self, old: Grouping, new: Grouping) -> Float[Array, ""]:
        urns = self.model.states.urns
        return urns(old.counts, old.log_weights).log_change_to(urns(new.counts, new.log_weights))


Attempt = Callable[[PRNGKeyArray, Catalogue, Grouping], tuple[Grouping, MoveInfo]]


def regroup(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    plan: Sequence[tuple[Attempt, int]],
) -> tuple[ChainState, list[MoveInfo]]:
    """Repeat each kind of attempt so many times, then give the components their new slots."""
    require_mixtures(model, state, states=True)
    for _, attempts in plan:
        require_count("attempts", attempts, 0)
    model, shared, labels = model._with_learned(state.concentrations), state.gaze, state.labels
    if shared is None:
        return state, [MoveInfo.of() for _ in plan]
    slots, width = shared.component_sizes(labels, data), shared.max_components
    statistics = jax.tree.map(
        lambda x: x.reshape(-1, *x.shape[2:]),
        component_statistics(model.emissions, data, labels.state, labels.component, shared.grid),
    )
    catalogue = Catalogue(
        model, data, labels.phase, labels.state * width + labels.component, slots, statistics
    )
    grouping = catalogue.group(jnp.arange(slots.size) // width, shared.log_weights, shared.centres)

    infos = []
    for kind, (attempt, attempts) in enumerate(plan):

        def one(
            index: Array, carry: tuple[Grouping, MoveInfo], kind: int = kind, attempt: Attempt = attempt
        ) -> Any:
            grouping, info = attempt(subkey(subkey(key, kind), index), catalogue, carry[0])
            return grouping, carry[1].add(info)

        grouping, info = lax.fori_loop(0, attempts, one, (grouping, MoveInfo.of()))
        infos.append(info)

    owned = (grouping.owner == jnp.arange(len(slots))[:, None]) & (catalogue.sizes > 0)
    slot = jnp.cumsum(owned, -1, jnp.int32)[grouping.owner, jnp.arange(slots.size)] - 1
    # Padding may name an empty component. Were its slot -1, it would be counted in another state's last.
    slot = jnp.maximum(slot, 0)
    labels = labels._replace(state=grouping.owner[catalogue.component], component=slot[catalogue.component])
    moved = replace(state, labels=labels, gaze=SharedStates(grouping.log_weights, grouping.centres, width))
    no_room = (owned.sum(-1) > width).any()
    infos[0] = infos[0].add(MoveInfo.of(components=no_room))
    return choose(no_room, state, moved), infos
