"""The Metropolis-Hastings decision, and what a move reports."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import SequenceModel
from gazezoo.models._errors import InputError
from gazezoo.models._phase.variables import ChainState, Overflow
from gazezoo.models._random import uniform

_Tree = TypeVar("_Tree")


class MoveInfo(NamedTuple):
    """How many proposals a move made and accepted, and which capacities were too small for it."""

    proposed: Int[Array, ""]
    accepted: Int[Array, ""]
    overflow: Overflow
    failed: Bool[Array, ""]
    """Whether the arithmetic broke down, giving NaN where a probability was due."""

    @classmethod
    def of(
        cls,
        proposed: Bool[Array, "..."] | bool = False,
        accepted: Bool[Array, "..."] | bool = False,
        log_ratio: Float[Array, "..."] | float = 0.0,
        **overflow: Bool[Array, ""],
    ) -> "MoveInfo":
        """From one flag for each proposal. With no arguments, that of a move which always succeeds."""
        totals = (jnp.sum(flags, dtype=jnp.int32) for flags in (proposed, accepted))
        return cls(
            next(totals), next(totals), Overflow.of(**overflow), (jnp.isnan(log_ratio) & proposed).any()
        )

    def add(self, other: "MoveInfo") -> "MoveInfo":
        return MoveInfo(
            self.proposed + other.proposed,
            self.accepted + other.accepted,
            self.overflow.union(other.overflow),
            self.failed | other.failed,
        )


def require_mixtures(model: SequenceModel, state: ChainState | None = None, states: bool = False) -> None:
    """Refuse what a move on components, or with `states` on their owners, is not valid for."""
    if state is not None and state.finite:
        raise InputError("This move is for the infinite model, and the state is one of BlockedGibbs.")
    if model.num_features and not model.emissions.is_conjugate:
        raise InputError(
            f"Splits, merges and switches integrate the components out, and {type(model.emissions).__name__} "
            "has no conjugate prior. Use the beam or the blocked sampler."
        )
    if model.num_features and model.states.component_concentration is None:
        raise InputError(
            f"This {type(model).__name__} has one component a state, so there is nothing to split, merge or "
            "switch. Use the beam or the blocked sampler, or NestedHMM."
        )
    if model.num_features and states and model.states.state_concentration is None:
        raise InputError(
            f"This {type(model).__name__} has one state, so there is nothing to switch. Use SplitMerge."
        )


def metropolis(
    key: PRNGKeyArray, log_ratio: Float[Array, ""], proposal: ChainState, state: ChainState
) -> tuple[ChainState, MoveInfo]:
    """End a move: accept the proposal with probability min(1, exp(log_ratio)), and report it."""
    log_ratio = jnp.asarray(log_ratio)
    accepted = accepts(key, log_ratio)
    return choose(accepted, proposal, state), MoveInfo.of(True, accepted, log_ratio)


def accepts(key: PRNGKeyArray, log_ratio: Float[Array, "*batch"]) -> Bool[Array, "*batch"]:
    return jnp.log(uniform(key, log_ratio.shape)) < log_ratio


def choose(flag: Bool[Array, "*batch"], if_true: _Tree, if_false: _Tree) -> _Tree:
    """`where` over two pytrees. The flag's axes are the leading axes of their leaves."""

    def where(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(flag, range(flag.ndim, jnp.ndim(a))), a, b)

    chosen: _Tree = jax.tree.map(where, if_true, if_false)
    return chosen


def take(tree: _Tree, index: Array | int | slice) -> _Tree:
    """Index the leading axis of every leaf."""
    taken: _Tree = jax.tree.map(lambda x: x[index], tree)
    return taken
