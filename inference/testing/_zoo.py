"""A move or a kernel of ours, with a `SequenceModel`."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo.inference._metropolis import MoveInfo, accepts, take
from gazezoo.inference._moves import Move
from gazezoo.inference._phase import sweep as sweeps
from gazezoo.inference._phase.kernels import PhaseKernel
from gazezoo.inference._phase.sweep import sweep
from gazezoo.inference.testing._array_statistics import ArrayStatistics
from gazezoo.inference.testing._batches import in_batches, joined, size_of, typed
from gazezoo.inference.testing._harness import Events, Harness, Measured, Pairs, Statistics
from gazezoo.inference.testing._kernels import run
from gazezoo.inference.testing._statistics import arrays_of_parts, standard_statistics
from gazezoo.models import Capacity, ChainState, SequenceModel, Sequences
from gazezoo.models._errors import InputError
from gazezoo.models._phase.simulation import redraw
from gazezoo.models._random import subkey

_MOST_STEPS, _MOST_TRIES = 100, 2000
Prior = Callable[[np.random.Generator, int], tuple[Any, ...]]
Observe = Callable[[np.random.Generator, ChainState], tuple[Any, ...]]


class Observed(NamedTuple):
    """The fields of `Sequences` that a simulation draws. The layout stays out of the batches."""

    gaze: Float[Array | np.ndarray, "... gaze features"]
    words: Int[Array | np.ndarray, "... words"]
    columns: dict[str, Any]

    @classmethod
    def of(cls, data: Sequences) -> "Observed":
        return cls(data.gaze, data.words, data.columns)


def is_anchored(model: SequenceModel) -> bool:
    """Or has an end, which likewise puts a factor on a layout whose lengths are given."""
    return model.phases.is_anchored or model.phases._has_end


def _events(moves: dict[str, MoveInfo]) -> Events:
    return Events(
        {name: move.proposed for name, move in moves.items()},
        {name: move.accepted for name, move in moves.items()},
        jnp.array([move.overflow for move in moves.values()]).any(),
        jnp.array([move.failed for move in moves.values()]).any(),
    )


class ZooHarness(Harness):
    def __init__(
        self,
        subject: Any,
        model: SequenceModel,
        like: Sequences,
        capacity: Capacity | None,
        prior: Prior | None,
        statistics: Statistics | None,
        seed: int,
    ) -> None:
        super().__init__(statistics, seed)
        if not isinstance(model, SequenceModel):
            raise InputError(
                f"The second argument is the model to test against, not {type(model).__name__}. "
                "For a plain step(key, state, data), give simulate= in its place."
            )
        model._check(like, values=False, whole=True)
        if max(like.num_steps, like.num_words) > _MOST_STEPS:
            raise InputError(f"Test on at most {_MOST_STEPS} steps and words, such as tiny_layout().")
        self._finite = False
        if isinstance(subject, PhaseKernel):
            self._finite, capacity = subject._plan.finite, capacity or subject._capacity
            splits = sweeps.split_merge_states, sweeps.split_merge_topics
            self._may_be_rare = frozenset(move.__name__ for move in splits if subject._plan.options(move))
        elif not isinstance(subject, Move):
            subject = Move(subject)
        self._subject, self._model, self._like = subject, model, like
        self._capacity, self._prior, self._of_arrays = capacity, prior, ArrayStatistics()
        self._simulate, self._step = in_batches(self._simulate_one), in_batches(self._step_one)
        self._meets_ends = in_batches(lambda key, learned: self._simulate_one(key, learned, False)[2] > 0)
        self._sample = cache(lambda steps: in_batches(partial(self._sample_one, steps)))
        self._redraw = in_batches(lambda key, state: Observed.of(redraw(typed(key), model, state, like)))
        self._log_joint = in_batches(lambda state, data: model.log_joint(state, self._whole(data)))

    def _whole(self, data: Observed) -> Sequences:
        return replace(self._like, **data._asdict())

    def _observed(self, gaze: Any, words: Any, columns: dict[str, Any] | None = None) -> Observed:
        """From a user's batch. The columns that it lacks are the layout's."""
        kept = jax.tree.map(lambda x: np.broadcast_to(x, (len(gaze), *x.shape)), self._like.columns)
        return Observed(*jax.device_get((gaze, words, kept | (columns or {}))))

    def _simulate_one(self, key: Array, learned: dict[str, Array], keywords: bool = True) -> tuple[Any, ...]:
        """A pair from the model without anchors, whether it overflowed, and the anchors' factor on it."""
        model, factor = self._model._with_concentrations(learned), jnp.ones(())
        if is_anchored(model):
            model = replace(model, phases=replace(model.phases, anchor_ends=False, keyword_phase=None))
        drawn = model.simulate(typed(key), self._like, capacity=self._capacity, finite=self._finite)
        if is_anchored(self._model):
            log_factors = self._model.phases.log_anchors(drawn.data, keywords)
            factor = jnp.exp(jnp.take_along_axis(log_factors, drawn.state.labels.phase[:, None], 1).sum())
        if model.phases._has_end:
            log_lengths = model.phases._log_lengths(drawn.parameters.parts["phases"], self._like).sum()
            factor *= accepts(subkey(typed(key), "lengths"), log_lengths)
        return Pairs(drawn.state, Observed.of(drawn.data)), jnp.array(drawn.overflow).any(), factor

    def _starts(self, size: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        priors = self._model.hyperpriors.items()
        learned = {name: self.rng.gamma(shape, 1 / rate, size) for name, (shape, rate) in priors}
        return self._keys(size), learned

    def _anchored(self, size: int) -> tuple[Pairs, np.ndarray]:
        """By rejection, as no anchor's factor exceeds 1. The ends need only the phases, so they go first."""
        waiting: list[Any] = []
        kept: list[Any] = []
        for tries in range(1, _MOST_TRIES + 1):
            starts = self._starts(size)
            waiting.append(take(starts, self._meets_ends(*starts)))
            if sum(map(size_of, waiting)) >= size / 4:
                *drawn, factor = self._simulate(*joined(waiting))
                waiting, kept = [], [*kept, take(drawn, self.rng.random(len(factor)) < factor)]
            if (found := sum(map(size_of, kept))) >= size:
                pairs, overflow = joined(kept, size)
                return pairs, overflow
            if found + sum(map(size_of, waiting)) < size * (tries - 20) / _MOST_TRIES / 2:
                break
        raise InputError(
            f"Under 1 in {_MOST_TRIES} draws from the prior obey the anchors. Test with fewer sequences or "
            "phases, or with less stickiness or keyword_strength."
        )

    def _draw(self, size: int) -> Pairs:
        if self._prior is not None:
            states, *observed = self._prior(self.rng, size)
            return Pairs(jax.device_get(states), self._observed(*observed))
        anchored = is_anchored(self._model)
        pairs, overflow = self._anchored(size) if anchored else self._simulate(*self._starts(size))[:2]
        self._lost = max(self._lost, float(overflow.mean()))
        if self._lost > 0.5:
            raise InputError("Most draws from the prior fall beyond the arrays. Raise the capacity.")
        return take(pairs, ~overflow)  # type: ignore[arg-type]

    def _step_one(self, key: Array, state: ChainState, observed: Observed) -> tuple[ChainState, Events]:
        subject, data = self._subject, self._whole(observed)
        if isinstance(subject, PhaseKernel):
            state, swept = sweep(typed(key), subject._model, state, data, subject._plan)
            return state, _events(swept.moves)
        state, info = subject(typed(key), self._model, state, data)
        return state, _events({subject.name: info})

    def _sample_one(
        self, steps: int, key: Array, state: ChainState, observed: Observed
    ) -> tuple[ChainState, Events]:
        """Through the kernel's own `init` and `sample`."""
        kernel, arguments = copy.copy(self._subject), (self._whole(observed),)
        kernel._held_sweeps, kernel._capacity = 0, self._model._sized(self._capacity)
        last, events = run(kernel, kernel.init(typed(key), 0, state, arguments, {}), arguments, {}, steps)
        return last.chain, events

    def advance(self, pairs: Pairs, steps: int) -> Pairs:
        subject = self._subject
        if isinstance(subject, PhaseKernel) and type(subject).sample is not PhaseKernel.sample:
            states, events = self._sample(steps)(self._keys(pairs.size), *pairs)
            self._note(events, steps)
            return pairs._replace(states=states)
        for _ in range(steps):
            states, events = self._step(self._keys(pairs.size), *pairs)
            self._note(events)
            pairs = pairs._replace(states=states)
        return pairs

    def with_new_data(self, pairs: Pairs, observe: Observe | None) -> Pairs:
        if observe is not None:
            return pairs._replace(data=self._observed(*observe(self.rng, pairs.states)))
        if is_anchored(self._model) and self._model.phases.keyword_phase is not None:
            raise InputError("Words cannot be redrawn under keywords. Use invariance_test, or no keywords.")
        return pairs._replace(data=self._redraw(self._keys(pairs.size), pairs.states))

    def _standard_statistics(self, pairs: Pairs) -> Measured:
        states, data = pairs
        found = standard_statistics(self._model, self._like, (states, data.gaze, data.words))
        if parts := arrays_of_parts(self._model, states):
            found |= self._of_arrays(parts, data.columns)
            found |= self._of_arrays({"log density": self._log_joint(*pairs)}, {})
        return found
