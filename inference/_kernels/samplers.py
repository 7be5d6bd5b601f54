"""The four samplers, which differ only in the moves of their sweep."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.inference._kernels.sweep import STATE_MOVES, TOPIC_MOVES, Options
from gazezoo.inference._moves.move import MoveFunction
from gazezoo.models import Capacity, ChainState, SequenceModel, Start


class Shared(TypedDict, total=False):
    """The arguments that every sampler takes, as `SMS` describes them."""

    capacity: Capacity | None
    start: Start | ChainState | None
    held_sweeps: int | None
    extra_moves: Sequence[MoveFunction]
    keep_state: bool
    period: int | None


class SMS(PhaseKernel):
    """The split-merge-switch sampler: beam sweeps, with moves on components and on states.

    Examples:
        >>> import jax, numpy as np
        >>> from numpyro.infer import MCMC
        >>> from gazezoo.models import PhaseHMM, Sequences
        >>> data = Sequences.from_arrays(words=np.random.default_rng(0).integers(0, 9, (4, 30)))
        >>> mcmc = MCMC(SMS(PhaseHMM.for_data(data)), num_warmup=20, num_samples=10, progress_bar=False)
        >>> mcmc.run(jax.random.key(0), data)
        >>> mcmc.get_samples()["num_topics"].shape
        (10,)

    Args:
        model: From `compose` or a `for_data`. Or a NumPyro model that calls one, whose other sites belong
            to other blocks of `numpyro.infer.Gibbs`; the capacity is then that of the call.
        capacity: Array sizes. They cannot grow inside `MCMC.run`, so an overflow gives a warning
            and shows in the extra field `overflow`. By default the start has slots to spare.
        start: How the labels begin, or a `ChainState` to begin from.
        held_sweeps: For how much of the warm-up the phases stay at their start, while topics and
            states take shape. By default 100, or half of a shorter warm-up. For twice as long, within two
            thirds of the warm-up, merges of states are judged leniently. None of these sweeps is exact.
        period: After the first 200 sweeps, each move that splits, merges or switches is made in one sweep
            of so many. By default 5.
        slice_cap: 1 is the classical beam sampler. A small cap mixes better and is as exact.
        allocators: Those of `split_merge`. Each round makes one attempt with each, in every state.
        split_merge_rounds: Rounds in a sweep.
        switches: Attempts in a sweep to split or join states.
        relocations: Attempts in a sweep to move a component to another state.
        state_moves: Attempts in a sweep to split a state by what precedes and follows it, or to merge two.
        topic_moves: Attempts in a sweep to split a topic or merge two. Without them, the number of
            topics stays near its start.
        concentration_steps: Metropolis steps in a sweep on each learned concentration.
        extra_moves: Your own moves, as functions or `Move`s. They follow the kernel's in each sweep.
        keep_state: Collect every site of the NumPyro model, labels included, as `Predictive` needs.
    """

    def __init__(
        self,
        model: SequenceModel | Callable[..., Any],
        *,
        slice_cap: float = 0.01,
        allocators: tuple[str, ...] = ("fitted", "random"),
        split_merge_rounds: int = 3,
        switches: int = 10,
        relocations: int = 3,
        state_moves: int = STATE_MOVES,
        topic_moves: int = TOPIC_MOVES,
        concentration_steps: int = 3,
        **shared: Unpack[Shared],
    ) -> None:
        counts = split_merge_rounds, switches, relocations, state_moves, topic_moves, concentration_steps
        super().__init__(model, Options(slice_cap, allocators, *counts).checked(), **shared)


class SplitMerge(PhaseKernel):
    """Beam sweeps with split and merge moves on components. The arguments are those of `SMS`."""

    def __init__(
        self,
        model: SequenceModel | Callable[..., Any],
        *,
        slice_cap: float = 0.01,
        allocators: tuple[str, ...] = ("fitted", "random"),
        split_merge_rounds: int = 3,
        topic_moves: int = TOPIC_MOVES,
        concentration_steps: int = 3,
        **shared: Unpack[Shared],
    ) -> None:
        options = Options(
            slice_cap, allocators, split_merge_rounds, 0, 0, 0, topic_moves, concentration_steps
        )
        super().__init__(model, options.checked(), **shared)


class Beam(PhaseKernel):
    """The beam sampler, which moves no components. The arguments are those of `SMS`.

    By default it splits and merges states only where each has a single component.
    """

    def __init__(
        self,
        model: SequenceModel | Callable[..., Any],
        *,
        slice_cap: float = 0.01,
        state_moves: int | None = None,
        topic_moves: int = TOPIC_MOVES,
        concentration_steps: int = 3,
        **shared: Unpack[Shared],
    ) -> None:
        options = Options(slice_cap, ("fitted",), 0, 0, 0, state_moves, topic_moves, concentration_steps)
        super().__init__(model, options.checked(), **shared)


class BlockedGibbs(PhaseKernel):
    """Blocked Gibbs for the weak limit: a finite model whose size is the capacity.

    It never overflows. The arguments are those of `SMS`. Its `log_density` is the infinite model's,
    so that the traces of all four samplers can be compared.
    """

    def __init__(self, model: SequenceModel | Callable[..., Any], **shared: Unpack[Shared]) -> None:
        super().__init__(model, Options(), **shared)


def default_kernel(model: SequenceModel) -> type[SMS | SplitMerge | Beam]:
    """Return the simplest kernel that makes every one of the streams' `default_moves`."""
    offered = {move for stream in model.streams.values() for move in stream.default_moves()}
    if "split_merge" not in offered:
        return Beam
    return SMS if "split_merge_states" in offered else SplitMerge
