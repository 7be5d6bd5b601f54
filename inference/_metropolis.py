"""The Metropolis-Hastings decision, and what a move reports."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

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


def require_infinite(state: ChainState) -> None:
    if state.finite:
        raise InputError("This move is for the infinite model, and the state is one of BlockedGibbs.")


def accepts(key: PRNGKeyArray, log_ratio: Float[Array, "*batch"]) -> Bool[Array, "*batch"]:
    return jnp.log(uniform(key, log_ratio.shape)) < log_ratio


def choose(flag: Bool[Array, "*batch"], if_true: _Tree, if_false: _Tree) -> _Tree:
    """`where` over two pytrees. The flag's axes are the leading axes of their leaves."""

    def where(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(flag, range(flag.ndim, jnp.ndim(a))), a, b)

    chosen: _Tree = jax.tree.map(where, if_true, if_false)
    return chosen


def take(tree: _Tree, index: Array | int) -> _Tree:
    """Index the leading axis of every leaf."""
    taken: _Tree = jax.tree.map(lambda x: x[index], tree)
    return taken
