"""The Markov chain of phases, whose transitions are integrated out."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models._dirichlet import Urns, draw_dirichlet
from gazezoo.models._distributions import dirichlet_site
from gazezoo.models._parts.part import Values
from gazezoo.models._parts.process import NodeChain, PhaseProcess
from gazezoo.models._sequences import Sequences


class MarkovPhases(PhaseProcess):
    """Each row of the phases' transition matrix is Dirichlet(concentration + stickiness on itself).

    Unless `anchor_ends` is given, `compose` anchors the ends if the data have words, as for `phases=3`.
    """

    anchor_ends: bool | None = eqx.field(static=True, default=None, kw_only=True)  # type: ignore[assignment]
    phase_concentration: Float[ArrayLike, ""] = 1.0
    phase_stickiness: Float[ArrayLike, ""] = 0.0

    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]]
    ) -> Float[Array, "phases+1 phases"]:
        return values["log_transitions"]

    def shapes(self) -> Float[Array, "phases+1 phases"]:
        itself = jnp.eye(self.num_phases + 1, self.num_phases, -1)
        return itself * self.phase_stickiness + self.phase_concentration

    def counts(self, phase: Int[Array, " steps"], data: Sequences) -> Int[Array, "phases+1 phases"]:
        shape = self.num_phases + 1, self.num_phases
        return data._all_steps.count(shape, data._timeline.source_row(phase), phase)

    def log_probability(self, phase: Int[Array, " steps"], data: Sequences) -> Float[Array, ""]:
        """With the transitions integrated out, and the anchors included."""
        urns = Urns(self.counts(phase, data), jnp.log(self.shapes()), jnp.log(self.shapes().sum(-1)))
        return urns.log_probability() + self._log_anchored(phase, data)

    def draw_transitions(
        self, key: PRNGKeyArray, counts: Int[Array, "phases+1 phases"] | int
    ) -> Float[Array, "phases+1 phases"]:
        if self.num_phases == 1:
            return jnp.zeros((2, 1))
        return draw_dirichlet(key, self.shapes() + counts)

    def _chain(self, values: Values, data: Sequences, ends: bool = True) -> NodeChain:
        return NodeChain(self.transition_logits(values, {})[None], None, None)

    def _log_probability(
        self, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, ""]:
        return self.log_probability(phase, data)

    def _complete(self, key: PRNGKeyArray, values: Values) -> Values:
        return {"log_transitions": self.draw_transitions(key, 0)}

    def _draw(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        return {"log_transitions": self.draw_transitions(key, self.counts(labels, data))}

    def _sites(self, part: str) -> Values:
        return {"log_transitions": dirichlet_site("phase_transitions", self.shapes())}
