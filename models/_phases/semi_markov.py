"""Phases that follow each other in any order, with negative-binomial lengths."""

from collections.abc import Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import Beta, Dirichlet, Exponential, Uniform

from gazezoo.models import Estimate, Labels, Sequences
from gazezoo.models._families.bernoulli import inside_unit
from gazezoo.models._parametric import Values
from gazezoo.models._phases.visits import MOST_NODES, Visits
from gazezoo.models.toolkit.checks import require_count
from gazezoo.models.toolkit.numerics import log_beta
from gazezoo.models.toolkit.random import categorical, log_gamma, subkey, uniform

_LARGEST_SHAPE = 12


class SemiMarkovPhases(Visits):
    """Visits of negative-binomial lengths, each followed by one to another phase.

    A visit's mean length is 1 + shape * stay / (1 - stay), and each phase's `stay` has a uniform prior. So
    have the probabilities of the `first` phase, and those of the next one, which are in proportion to a row
    of `next` without its diagonal. A sequence begins with a new visit, and cuts its last one short.

    Attributes:
        num_phases: How many phases there are, at least 2.
        length_shape: 1 gives geometric lengths. The higher it is, the less the lengths vary. By default
            each phase learns its own, which is uniform from 1 to 12, or to 200 over the number of phases.
    """

    takes_padding: ClassVar[bool] = True
    length_shape: int | None = eqx.field(static=True, default=None)

    @property
    def width(self) -> int:
        size = require_count("The number of semi-Markov phases or states", self.num_phases, 2)
        if self.length_shape is None:
            return max(1, min(_LARGEST_SHAPE, MOST_NODES // size))
        return require_count("length_shape", self.length_shape)

    def priors(self) -> dict[str, Any]:
        size = self.num_phases
        return {
            "first": Dirichlet(jnp.ones(size)),
            "next": Exponential(jnp.ones((size, size))),
            "stay": Beta(jnp.ones(size), 1.0),
        } | ({} if self.length_shape else {"length_shape": Uniform(jnp.zeros(size), self.width)})

    def log_next(self, values: Values) -> Float[Array, "phases+1 phases"]:
        others = jnp.where(np.eye(self.num_phases, dtype=bool), -jnp.inf, jnp.log(values["next"]))
        return jnp.vstack([jnp.log(values["first"]), jax.nn.log_softmax(others)])

    def update(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        """The shape is drawn with `stay` integrated out, so that the two move together."""
        size, new, itself = self.num_phases, {}, np.eye(self.num_phases, dtype=bool)
        visits, stays, ways = self.totals(subkey(key, "rest"), values, labels, data)
        if not self.length_shape:
            moves = visits[:, None] * (np.arange(self.width) + 1)
            pick, within = uniform(subkey(key, "shape"), (2, size))
            chances = ways + log_beta(*jnp.broadcast_arrays(stays[:, None] + 1, moves + 1))
            new["length_shape"] = categorical(pick, chances) + within.clip(1e-4)
        counts = data.steps.count((size + 1, size), data.timeline.source_row(labels), labels)
        # The data say nothing of a row's total, which is Gamma(size - 1) as under the prior.
        own = counts[0], stays, visits * self.shapes(new), jnp.full(size, size - 2)
        drawn = jnp.exp(log_gamma(key, jnp.column_stack([counts[1:] * ~itself, *own]) + 1.0))
        rows, (first, stay, move, total) = drawn[:, :size], drawn[:, size:].T
        rows = jnp.where(itself, rows, rows * (total / (rows * ~itself).sum(1))[:, None])
        return new | {"first": first / first.sum(), "next": rows, "stay": inside_unit(stay / (stay + move))}

    def estimates(self, parameters: Values, labels: Labels, data: Sequences) -> Iterator[Estimate]:
        table, shape = jax.device_get((jnp.exp(self.log_next(parameters)), self.shapes(parameters)))
        yield Estimate("first_phase", ("phase",), table[0])
        yield Estimate("next_phase", ("phase", "to_phase"), table[1:])
        yield Estimate("mean_length", ("phase",), 1 + shape * parameters["stay"] / (1 - parameters["stay"]))
        yield Estimate("length_shape", ("phase",), shape)
