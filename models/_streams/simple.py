"""A further modality: a column of the data whose distribution depends on each step's phase."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models import AbstractStream, Channel, InputError, Labels, PartState, Sequences
from gazezoo.models._parametric import Parametric, Values
from gazezoo.models._part import Terms
from gazezoo.models.toolkit.random import keys_at


class Stream(Parametric, AbstractStream):
    """Observations that depend on the phase, such as pupil size. `compose` binds one to a column.

    Subclass it, and write `priors` and `distribution`. If a step depends on earlier steps of the same
    column, write `log_density` and `simulate` in place of `distribution`.

    Examples:
        >>> import numpyro.distributions as dist
        >>> class Pupil(Stream):
        ...     def priors(self):
        ...         return {"mean": dist.Normal(0, 2).expand([self.num_phases]), "scale": dist.HalfNormal(1)}
        ...     def distribution(self, values, phase, inputs):
        ...         return dist.StudentT(4, values["mean"][phase], values["scale"])
    """

    def distribution(
        self, values: Values, phase: Int[Array, ""], inputs: dict[str, Float[Array, " _"]]
    ) -> Any:
        """Return the NumPyro distribution of one step. `inputs` has its row of each of the `covariates`."""
        raise InputError(f"{type(self).__name__} needs a distribution method, or log_density and simulate.")

    def _of_a_row(self, values: Values, phase: Int[Array, ""], inputs: dict[str, Array]) -> Any:
        law, row = self.distribution(values, phase, inputs), (self.num_features,)
        if law.shape() not in ((), (1,), row) or law.event_shape not in ((), row):
            raise InputError(
                f"{type(self).__name__}.distribution has the shape {law.shape()}, and a step of {self.name} "
                f"has {row}. Index each phase's parameters by the phase."
            )
        return law if law.event_shape else law.expand(row)

    def log_density(
        self, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, " steps"]:
        """Return that of each step's row, given its phase and no other step's. A missing value adds 0."""

        def one(row: Array, phase: Array, inputs: dict[str, Array]) -> Array:
            law, missing = self._of_a_row(values, phase, inputs), jnp.isnan(row)
            row = jnp.where(missing, law.support.feasible_like(row), row)
            terms = law.log_prob(row.astype(jnp.int32) if law.support.is_discrete else row)
            terms = jnp.where(law.support(row), terms, -jnp.inf)
            if law.event_shape:  # Such a row cannot be partly missing.
                return jnp.where(missing.all(), 0, jnp.where(missing.any(), jnp.nan, terms))
            return jnp.where(missing, 0, terms).sum()

        return jax.vmap(one)(data.column(self.name), labels, self.inputs(data))

    def simulate(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, "steps features"]:
        """Return a new column, given each step's phase."""
        keys = keys_at(key, data.timeline.sequence, data.timeline.position)
        return jax.vmap(lambda key, *step: self._of_a_row(values, *step).sample(key))(  # type: ignore[no-any-return]
            keys, labels, self.inputs(data)
        )

    def log_terms(self, state: PartState, data: Sequences, weights: bool = True) -> Terms:
        def of_column() -> Array:
            return data.steps.sum(self.log_density(state.kept | self.fixed, state.labels.phase, data))

        return super().log_terms(state, data) | {self.name: of_column}

    def log_evidence(
        self, parameters: Values, data: Sequences, new: bool = False
    ) -> Float[Array, "steps phases"]:
        def throughout(phase: Array) -> Array:
            terms = self.log_density(parameters, jnp.full(data.num_steps, phase), data)
            if jnp.shape(terms) != (data.num_steps,):
                raise InputError(f"{type(self).__name__}.log_density must give one number for each step.")
            return terms

        return jax.vmap(throughout, out_axes=1)(jnp.arange(self.num_phases, dtype=jnp.int32))

    def simulate_channel(
        self, key: PRNGKeyArray, parameters: Values, labels: Labels, data: Sequences, known: int = 0
    ) -> Channel:
        if known and type(self).simulate is not Stream.simulate:
            raise InputError(
                f"{type(self).__name__} has its own simulate method, which cannot continue from a history. "
                'For a forecast, write its distribution method, or use Observed("autoregressive").'
            )
        channel, drawn = data.channels[self.name], self.simulate(key, parameters, labels.phase, data)
        drawn = jnp.asarray(drawn, float).reshape(data.num_steps, self.num_features)[channel.step]
        return replace(channel, values=jnp.where(jnp.isnan(channel.values), jnp.nan, drawn))
