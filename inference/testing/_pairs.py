"""Batches of states with their data: drawn from the prior, and advanced by a kernel."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.inference._code_memory import make_room_to_compile
from gazezoo.inference._metropolis import MoveInfo, take
from gazezoo.inference._moves import Move, MoveFunction
from gazezoo.inference._phase.kernels import PhaseKernel
from gazezoo.inference._phase.sweep import sweep
from gazezoo.models import Capacity, ChainState, SequenceModel, Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._compile import compiled
from gazezoo.models._errors import InputError

_BATCH, _MOST_STEPS = 200, 100
Subject = PhaseKernel | MoveFunction
Prior = Callable[[np.random.Generator, int], tuple[ChainState, Any, Any]]


class Pairs(NamedTuple):
    states: ChainState
    gaze: Float[np.ndarray, "pairs gaze features"]
    words: Int[np.ndarray, "pairs words"]

    @property
    def size(self) -> int:
        return len(self.gaze)


def tiny_layout(num_features: int = 2, vocabulary_size: int = 0) -> Sequences:
    """Data to test on: two ragged sequences in two contexts, with steps of every kind.

    Only their shape matters, since the tests draw the values. The gaze is all ones, so default
    priors are of unit scale, and there are two categories. Either number may be 0, for no gaze or no words.
    """
    require_count("num_features", num_features, 0)
    require_count("vocabulary_size", vocabulary_size, 0)
    spoken = [[[0, 0], [-1, -1], [0, -1], [-1, -1], [0, 0], [-1, -1]], [[0, -1], [0, 0], [-1, -1], [0, -1]]]
    return Sequences.from_arrays(
        [np.ones((6, num_features)), np.ones((4, num_features))] if num_features else None,
        spoken if vocabulary_size else None,
        has_gaze=[[1, 1, 1, 0, 1, 1], [0, 1, 1, 1]] if num_features else None,
        context=[0, 1],
        vocabulary_size=vocabulary_size or None,
    )


def in_batches(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map over a leading axis of any length, with one compilation. The results are on the host."""
    make_room_to_compile()
    mapped = compiled()(jax.vmap(function))

    def call(*arguments: Any) -> Any:
        arguments = jax.device_get(arguments)
        size = len(jax.tree.leaves(arguments)[0])
        batches = (itemgetter(np.arange(at, at + _BATCH) % size) for at in range(0, size, _BATCH))
        results = [mapped(*jax.tree.map(batch, arguments)) for batch in batches]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:size], *results)

    return call


def raw_keys(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.integers(2**32, size=(size, 2), dtype=np.uint32)


def typed(key: Array) -> PRNGKeyArray:
    wrapped: PRNGKeyArray = jax.random.wrap_key_data(key, impl="threefry2x32")
    return wrapped


class Bench:
    """A move or kernel, with the model that it is meant to be right for."""

    def __init__(
        self,
        subject: Subject,
        model: SequenceModel,
        like: Sequences,
        capacity: Capacity | None,
        prior: Prior | None,
        seed: int,
    ) -> None:
        if not isinstance(model, SequenceModel):
            raise InputError(f"The second argument is the model to test against, not {type(model).__name__}.")
        model._check(like, values=False, whole=True)
        require_count("seed", seed, 0)
        if max(like.num_steps, like.num_words) > _MOST_STEPS:
            raise InputError(f"Test on at most {_MOST_STEPS} steps and words, such as tiny_layout().")
        if model.phases.is_anchored and prior is None:
            raise InputError(
                "Anchors are not part of the prior. Test with anchor_ends=False and no keywords."
            )
        finite = False
        if isinstance(subject, PhaseKernel):
            if not subject._is_plain:
                raise InputError(
                    "Build the kernel on the model itself, not on a NumPyro model that calls it."
                )
            finite, capacity = subject._plan.finite, capacity or subject._capacity
        else:
            subject = subject if isinstance(subject, Move) else Move(subject)
        self.model, self.like, self.rng, self._prior = model, like, np.random.default_rng(seed), prior
        self.infos: list[dict[str, MoveInfo]] = []
        self.lost = 0.0
        """The share of the prior's draws that fell beyond the arrays."""

        def step(key: Array, pair: Pairs) -> tuple[ChainState, dict[str, MoveInfo]]:
            if isinstance(subject, PhaseKernel):
                state, swept = sweep(typed(key), subject._model, pair.states, self.data(pair), subject._plan)
                return state, swept.moves
            state, info = subject(typed(key), model, pair.states, self.data(pair))
            return state, {subject.name: info}

        def simulate(key: Array, learned: dict[str, Array]) -> tuple[Any, Any]:
            drawn = model._given(learned).simulate(typed(key), like, capacity=capacity, finite=finite)
            return (drawn.state, drawn.data.gaze, drawn.data.words), drawn.overflow

        self._step, self._simulate = in_batches(step), in_batches(simulate)

    def data(self, pair: Pairs) -> Sequences:
        return replace(self.like, gaze=pair.gaze, words=pair.words)  # type: ignore[arg-type]

    def draw(self, size: int) -> Pairs:
        """Each state is then an exact draw from the posterior for its data."""
        require_count("The number of chains", size, 100)
        if self._prior is not None:
            return Pairs(*jax.device_get(self._prior(self.rng, size)))
        priors = self.model.hyperpriors.items()
        learned = {name: self.rng.gamma(shape, 1 / rate, size) for name, (shape, rate) in priors}
        drawn, overflow = self._simulate(raw_keys(self.rng, size), learned)
        fits = ~np.any(overflow, 0)
        self.lost = max(self.lost, float(1 - fits.mean()))
        if self.lost > 0.5:
            raise InputError("Most draws from the prior fall beyond the arrays. Raise the capacity.")
        return take(Pairs(*drawn), np.flatnonzero(fits))  # type: ignore[arg-type]

    def advance(self, pairs: Pairs) -> Pairs:
        states, info = self._step(raw_keys(self.rng, pairs.size), pairs)
        self.infos.append(info)
        return pairs._replace(states=states)
