"""The Metropolis-Hastings decision, and what a move reports."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import SequenceModel
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase.variables import ChainState, Overflow
from gazezoo.models._random import subkey, uniform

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


def require_infinite(state: ChainState | None) -> None:
    if state is not None and state.finite:
        raise InputError("This move is for the infinite model, and the state is one of BlockedGibbs.")


def require_mixtures(model: SequenceModel, state: ChainState | None = None, states: bool = False) -> None:
    """Refuse what a move on components, or with `states` on their owners, is not valid for."""
    require_infinite(state)
    if model.num_features and model.states.num_states is not None:
        raise InputError(
            "This model has a fixed number of states and components, so there is nothing to split, merge or "
            "switch. Use the beam or the blocked sampler."
        )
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


def repeat(
    key: PRNGKeyArray,
    attempt: Callable[[PRNGKeyArray, _Tree], tuple[_Tree, MoveInfo]],
    start: _Tree,
    attempts: int,
) -> tuple[_Tree, MoveInfo]:
    def once(index: Array, carry: tuple[_Tree, MoveInfo]) -> tuple[_Tree, MoveInfo]:
        moved, info = attempt(subkey(key, index), carry[0])
        return moved, carry[1].add(info)

    require_count("attempts", attempts, 0)
    result: tuple[_Tree, MoveInfo] = lax.fori_loop(0, attempts, once, (start, MoveInfo.of()))
    return result


def propose_if_hopeful(
    key: PRNGKeyArray,
    now: _Tree,
    is_possible: Bool[Array, ""],
    splits: Bool[Array, ""],
    current: Bool[Array, " n"],
    divide: Callable[[], tuple[Bool[Array, " n"], Float[Array, ""]]],
    weigh: Callable[[Bool[Array, " n"]], tuple[_Tree, Float[Array, ""]]],
) -> tuple[_Tree, Bool[Array, ""], Float[Array, ""]]:
    """A split or a merge: its proposal, whether that is accepted, and the log ratio.

    `divide` gives a division and its log q, and `weigh` the proposal and the rest of the ratio. Since
    log q <= 0, a merge is first weighed without it, and most need go no further.
    """
    log_uniform = jnp.log(uniform(subkey(key, "accept")))

    def next_round(carry: tuple[Array, _Tree, Array]) -> tuple[Array, _Tree, Array]:
        division, log_q = lax.cond(carry[0] == 1, divide, lambda: (current, jnp.zeros(())))
        proposal, log_ratio = weigh(division)
        log_ratio = jnp.where(
            jnp.isneginf(log_ratio), log_ratio, log_ratio + jnp.where(splits, -log_q, log_q)
        )
        return jnp.where(log_uniform < log_ratio, carry[0] + 1, 2), proposal, log_ratio

    start = jnp.where(is_possible, splits, 2).astype(jnp.int32), now, jnp.array(-jnp.inf)
    _, proposal, log_ratio = lax.while_loop(lambda carry: carry[0] < 2, next_round, start)
    return proposal, log_uniform < log_ratio, log_ratio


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
