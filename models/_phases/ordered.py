"""Phases that come once each, in order, with negative-binomial lengths."""

from math import comb
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import Beta

from gazezoo.models import InputError, PhaseProcess, Sequences
from gazezoo.models._parametric import Values
from gazezoo.models.toolkit.checks import require_count
from gazezoo.models.toolkit.dirichlet import draw_dirichlet

_MOST_NODES = 200


class OrderedPhases(PhaseProcess):
    """Every sequence passes through the phases in order, once each, and then ends.

    A phase's length less one is negative binomial, with the shape `length_shape` and a parameter `stay`
    that has a uniform prior. Its mean length is 1 + length_shape * stay / (1 - stay). A sequence with
    fewer steps than there are phases counts as cut short.

    Each phase is a row of `length_shape` nodes. It is entered at a binomial place in that row, and each
    step stays at its node or moves to the next (Johnson 2014).

    Attributes:
        num_phases: How many phases there are, at least 2.
        length_shape: 1 gives geometric lengths. The higher it is, the less the lengths vary.
    """

    takes_padding: ClassVar[bool] = True
    length_shape: int = eqx.field(static=True, default=7)
    # A rule could contradict the order, and leave a trial no phases at all.
    keyword_strength: float = eqx.field(default=1e4, kw_only=True)

    def __check_init__(self) -> None:
        if self.anchor_ends:
            raise InputError("anchor_ends is not a setting of phases that are ordered.")
        require_count("The number of ordered phases", self.num_phases, 2)
        if self.num_phases * require_count("length_shape", self.length_shape) > _MOST_NODES:
            raise InputError(f"The number of phases times length_shape must be at most {_MOST_NODES}.")

    def priors(self) -> dict[str, Beta]:
        return {"stay": Beta(1.0, 1.0).expand([self.num_phases])}

    def phase_of_node(self) -> Int[np.ndarray, " nodes"]:
        return np.repeat(np.arange(self.num_phases), self.length_shape)

    def _nodes_left(self) -> Int[np.ndarray, " nodes"]:
        """How many follow each node within its phase."""
        return np.tile(np.arange(self.length_shape)[::-1], self.num_phases)

    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]]
    ) -> Float[Array, "nodes+1 nodes"]:
        phase, left, most = self.phase_of_node(), self._nodes_left(), self.length_shape - 1
        stay, leave = jnp.log(values["stay"])[phase], jnp.log1p(-values["stay"])[phase]
        enter = np.log([comb(most, number) for number in left.tolist()]) + left * stay + (most - left) * leave
        onward = jnp.where(
            left[:, None] > 0,
            np.where(np.eye(len(phase), k=1), 0, -np.inf),
            jnp.where(phase == phase[:, None] + 1, enter, -jnp.inf),
        )
        rows = jnp.where(np.eye(len(phase), dtype=bool), stay, leave[:, None] + onward)
        return jnp.vstack([jnp.where(phase == 0, enter, -jnp.inf), rows])

    def end_logits(self, values: Values) -> Float[Array, " nodes"]:
        return jnp.full(len(self.phase_of_node()), -jnp.inf).at[-1].set(jnp.log1p(-values["stay"][-1]))

    def update(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        line, phase = data.timeline, jnp.asarray(self.phase_of_node())[labels]
        left = jnp.asarray(self._nodes_left())[labels]
        enters = line.is_first | (phase != jnp.roll(phase, 1))
        moves = jnp.where(line.is_last, self.is_ending(data), labels != jnp.roll(labels, -1))
        stays = ~line.is_last & ~moves
        flips = jnp.stack([stays + enters * left, moves + enters * (self.length_shape - 1 - left)], -1)
        totals = data.steps.segment_sum(flips, phase, self.num_phases)
        stay, margin = jnp.exp(draw_dirichlet(key, totals + 1.0)[:, 0]), np.finfo(values["stay"].dtype).eps
        return {"stay": jnp.clip(stay, margin, 1 - margin)}
