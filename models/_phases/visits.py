"""Processes in which a visit to a phase has a negative-binomial length."""

import abc
from math import comb

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import InputError, PartState, PhaseProcess, Sequences
from gazezoo.models._parametric import Parametric, Values
from gazezoo.models.toolkit.numerics import logsumexp
from gazezoo.models.toolkit.random import categorical, uniform_at

MOST_NODES = 200


class Visits(PhaseProcess):
    """A visit's length less one is negative binomial, with a whole shape and the parameter `stay`.

    Each phase is a row of `width` nodes. It is entered at a binomial place in that row, and each step stays
    at its node or moves to the next (Johnson 2014). Only the draw of the phases needs the nodes: the density
    and `update` work from the visits' lengths, so their labels are the phases.
    """

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """The largest shape."""

    @abc.abstractmethod
    def log_next(self, values: Values) -> Float[Array, "phases+1 phases"]:
        """Return the log probability of the first visit's phase (row 0), and of that which follows each."""

    def __check_init__(self) -> None:
        if self.num_phases * self.width > MOST_NODES:
            raise InputError(
                f"The number of phases or states times length_shape must be at most {MOST_NODES}."
            )

    def shapes(self, values: Values) -> Int[Array, " phases"]:
        """Return each phase's. Priors are continuous, so a learned one is kept as a number to round up."""
        shapes = values.get("length_shape", jnp.full(self.num_phases, self.width))
        return jnp.ceil(shapes).clip(1, self.width).astype(jnp.int32)

    def phase_of_node(self) -> Int[np.ndarray, " nodes"]:
        return np.repeat(np.arange(self.num_phases), self.width)

    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]]
    ) -> Float[Array, "nodes+1 nodes"]:
        phase, places = self.phase_of_node(), range(self.width)
        left, most = np.tile(places[::-1], self.num_phases), self.shapes(values)[phase] - 1
        stay, leave = jnp.log(values["stay"])[phase], jnp.log1p(-values["stay"])[phase]
        ways = jnp.log(np.array([[comb(n, k) for k in places] for n in places], float))[most, left]
        enter = self.log_next(values)[:, phase] + ways + left * stay + (most - left) * leave
        onward = jnp.where(left[:, None] > 0, np.where(np.eye(len(phase), k=1), 0, -np.inf), enter[phase + 1])
        rows = jnp.where(np.eye(len(phase), dtype=bool), stay, leave[:, None] + onward)
        return jnp.vstack([enter[0], rows])

    def _log_ways(self, stays: Float[Array, "*batch"]) -> Float[Array, "*batch width"]:
        """Return the log of the number of ways to mix so many stays with 0, 1, 2, ... moves."""
        moves = np.arange(self.width)
        return jnp.cumsum(jnp.log1p(stays[..., None] * (moves > 0) / moves.clip(min=1)), -1)

    def _log_so_far(self, values: Values, phase: Array, stays: Array) -> Float[Array, "*batch width"]:
        """Return the log probability that a visit makes at least so many stays, after 0, 1, 2, ... moves."""
        stay, moves = values["stay"][phase][..., None], np.arange(self.width)
        terms = self._log_ways(stays - 1) + stays[..., None] * jnp.log(stay) + moves * jnp.log1p(-stay)
        return jnp.where(moves < self.shapes(values)[phase][..., None], terms, -jnp.inf)

    def log_visit(self, values: Values, phase: Array, stays: Array) -> tuple[Array, Array]:
        """Return the log probability that a visit lasts just `stays` + 1 steps, and at least so many."""
        stay, shape = values["stay"][phase], self.shapes(values)[phase]
        ways = jnp.where(np.arange(self.width) == shape[..., None] - 1, self._log_ways(stays), 0).sum(-1)
        whole = ways + stays * jnp.log(stay) + shape * jnp.log1p(-stay)
        return whole, logsumexp(self._log_so_far(values, phase, stays))

    def _visits(
        self, phase: Int[Array, " steps"], data: Sequences
    ) -> tuple[Array, Array, Bool[Array, " steps"]]:
        """Return each step's stays so far, whether it is its visit's last, and whether that was cut short."""
        is_last, at = data.timeline.is_last, jnp.arange(len(phase))
        ends = is_last | (phase != jnp.roll(phase, -1))
        stays = at - lax.cummax(jnp.where(jnp.roll(ends, 1), at, 0))
        return stays.astype(float), ends, is_last & jnp.logical_not(self.has_end and self.is_ending(data))

    def log_probability(self, kept: Values, phase: Int[Array, " steps"], data: Sequences) -> Float[Array, ""]:
        values, (stays, ends, is_cut) = kept | self.fixed, self._visits(phase, data)
        whole, at_least = self.log_visit(values, phase, stays)
        whole = jnp.where(data.timeline.is_last & (phase < self.num_phases - 1), -jnp.inf, whole)
        entry = jnp.where(stays == 0, self.log_next(values)[data.timeline.source_row(phase), phase], 0)
        return data.steps.sum(entry + jnp.where(is_cut, at_least, jnp.where(ends, whole, 0)))

    def totals(
        self, key: PRNGKeyArray, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> tuple[Float[Array, " phases"], Float[Array, " phases"], Float[Array, "phases width"]]:
        """Return each phase's visits, stays and log ways, with the rest drawn of each visit that was cut."""
        (stays, ends, is_cut), moves = self._visits(phase, data), jnp.arange(self.width + 1)
        drawn = uniform_at(key, *jnp.broadcast_arrays(data.timeline.sequence[:, None], moves))
        left = self.shapes(values)[phase] - categorical(drawn[:, -1], self._log_so_far(values, phase, stays))
        further = jnp.floor(jnp.log(drawn) / jnp.log(values["stay"])[phase, None])
        stays += jnp.where(is_cut[:, None] & (moves < left[:, None]), further, 0).sum(1)
        each = jnp.column_stack([jnp.ones_like(stays), stays, self._log_ways(stays)])
        sums = data.steps.segment_sum(each * ends[:, None], phase, self.num_phases)
        return sums[:, 0], sums[:, 1], sums[:, 2:]

    def placeholder(self, sizes: object) -> Values:
        return {name: jnp.asarray(prior.mean, float) for name, prior in self.free_priors().items()}

    def draw_parameters(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int = 1
    ) -> tuple[Values, Values]:
        return Parametric.draw_parameters(self, key, state, data)
