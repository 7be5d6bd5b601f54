"""Phases that come once each, in order, with negative-binomial lengths."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import Beta

from gazezoo.models import InputError, Sequences
from gazezoo.models._families.bernoulli import inside_unit
from gazezoo.models._parametric import Values
from gazezoo.models._phases.visits import Visits
from gazezoo.models.toolkit.checks import require_count
from gazezoo.models.toolkit.dirichlet import draw_dirichlet
from gazezoo.models.toolkit.random import subkey


class OrderedPhases(Visits):
    """Every sequence passes through the phases in order, once each, and then ends.

    A phase's length less one is negative binomial, with the shape `length_shape` and a parameter `stay`
    that has a uniform prior. Its mean length is 1 + length_shape * stay / (1 - stay). A sequence with
    fewer steps than there are phases counts as cut short.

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

    @property
    def width(self) -> int:
        return require_count("length_shape", self.length_shape)

    def priors(self) -> dict[str, Beta]:
        return {"stay": Beta(1.0, 1.0).expand([self.num_phases])}

    def log_next(self, values: Values) -> Float[Array, "phases+1 phases"]:
        return jnp.log(jnp.eye(self.num_phases + 1, self.num_phases))

    def end_logits(self, values: Values) -> Float[Array, " nodes"]:
        return jnp.full(len(self.phase_of_node()), -jnp.inf).at[-1].set(jnp.log1p(-values["stay"][-1]))

    def update(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        visits, stays, _ = self.totals(subkey(key, "rest"), values, labels, data)
        shapes = jnp.column_stack([stays, visits * self.length_shape]) + 1
        return {"stay": inside_unit(jnp.exp(draw_dirichlet(key, shapes)[:, 0]))}
