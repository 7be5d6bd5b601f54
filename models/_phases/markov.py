"""The Markov chain of phases, whose transitions are integrated out."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models import Estimate, Labels, PartState, PhaseProcess, Sequences
from gazezoo.models._parametric import Values
from gazezoo.models.toolkit.checks import require_choice, require_number
from gazezoo.models.toolkit.dirichlet import Urns, draw_dirichlet
from gazezoo.models.toolkit.distributions import dirichlet_site
from gazezoo.models.toolkit.paths import NodeChain

_SETTINGS = "phase_concentration", "phase_stickiness"


class MarkovPhases(PhaseProcess):
    """Each row of the phases' transition matrix is Dirichlet(concentration + stickiness on itself).

    Unless `anchor_ends` is given, a model with `Topics` anchors the ends, as it does for `phases=3`.
    """

    takes_padding: ClassVar[bool] = True
    anchor_ends: bool | None = eqx.field(static=True, default=None, kw_only=True)  # type: ignore[assignment]
    phase_concentration: Float[ArrayLike, ""] = 1.0
    phase_stickiness: Float[ArrayLike, ""] = 0.0

    def bind(self, data: Sequences) -> Self:
        return super().bind(data).with_settings({name: getattr(self, name) for name in _SETTINGS})

    def hyperparameters(self) -> tuple[str, ...]:
        return _SETTINGS if self.num_phases > 1 else ()

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        for name in values:
            require_choice("setting of the phases:", name, _SETTINGS)
        return self.updated(**{k: require_number(k, x, k == "phase_stickiness") for k, x in values.items()})

    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]]
    ) -> Float[Array, "phases+1 phases"]:
        return values["log_transitions"]

    def node_chain(self, values: Values, data: Sequences, ends: bool = True) -> NodeChain:
        return NodeChain(self.transition_logits(values, {})[None], None, None)

    def _shapes(self) -> Float[Array, "phases+1 phases"]:
        itself = jnp.eye(self.num_phases + 1, self.num_phases, -1)
        return itself * self.phase_stickiness + self.phase_concentration

    def _counts(self, phase: Int[Array, " steps"], data: Sequences) -> Int[Array, "phases+1 phases"]:
        return data.steps.count(
            (self.num_phases + 1, self.num_phases), data.timeline.source_row(phase), phase
        )

    def log_probability(self, kept: Values, phase: Int[Array, " steps"], data: Sequences) -> Float[Array, ""]:
        shapes = self._shapes()
        return Urns(self._counts(phase, data), jnp.log(shapes), jnp.log(shapes.sum(-1))).log_probability()

    def complete(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, posterior: bool = False
    ) -> Values:
        if self.num_phases == 1:
            return {"log_transitions": jnp.zeros((2, 1))}
        counts = self._counts(state.labels.phase, data) if posterior else 0
        return {"log_transitions": draw_dirichlet(key, self._shapes() + counts)}

    def draw_parameters(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int = 1
    ) -> tuple[Values, Values]:
        return self.complete(key, state, data, posterior=True), {}

    def summed_out(self, data: Sequences, sizes: Mapping[str, int]) -> Values:
        return {"log_transitions": dirichlet_site("phase_transitions", self._shapes())}

    def qualify(self, parameter: str) -> str:
        return parameter

    def estimates(self, parameters: Values, labels: Labels, data: Sequences) -> Iterator[Estimate]:
        if self.num_phases > 1:
            table = np.exp(parameters["log_transitions"])
            yield Estimate("first_phase", ("phase",), table[0])
            yield Estimate("phase_transition", ("phase", "to_phase"), table[1:])
