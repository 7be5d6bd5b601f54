"""A further modality: a column of the data whose distribution depends on each step's phase."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models._errors import InputError
from gazezoo.models._parts.part import Part, Values, require_column
from gazezoo.models._random import keys_at
from gazezoo.models._sequences import Sequences


class Stream(Part):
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

    Attributes:
        name: The column that it observes. `compose` sets this and the next two.
        num_phases: The model's.
        num_features: The column's width.
    """

    name: str = eqx.field(static=True, default="", kw_only=True)
    num_phases: int = eqx.field(static=True, default=0, kw_only=True)
    num_features: int = eqx.field(static=True, default=0, kw_only=True)

    def distribution(
        self, values: Values, phase: Int[Array, ""], inputs: dict[str, Float[Array, " _"]]
    ) -> Any:
        """The NumPyro distribution of one step. `inputs` has that step's row of each of the `covariates`."""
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
        """Of each step's observation, given its phase and no other step's. What is missing counts as 0."""

        def one(row: Array, phase: Array, inputs: dict[str, Array]) -> Array:
            law, missing = self._of_a_row(values, phase, inputs), jnp.isnan(row)
            row = jnp.where(missing, law.support.feasible_like(row), row)
            terms = law.log_prob(row.astype(jnp.int32) if law.support.is_discrete else row)
            terms = jnp.where(law.support(row), terms, -jnp.inf)
            if law.event_shape:  # Such a row cannot be partly missing.
                return jnp.where(missing.all(), 0, jnp.where(missing.any(), jnp.nan, terms))
            return jnp.where(missing, 0, terms).sum()

        return jax.vmap(one)(data.columns[self.name], labels, self._inputs(data))

    def simulate(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, "steps features"]:
        """A new column, given each step's phase."""
        keys = keys_at(key, data._timeline.sequence, data._timeline.position)
        return jax.vmap(lambda key, *step: self._of_a_row(values, *step).sample(key))(  # type: ignore[no-any-return]
            keys, labels, self._inputs(data)
        )

    def _bound(self, name: str, num_phases: int, data: Sequences) -> "Stream":
        column = require_column(name, data, f"The stream {name} observes the column of that name")
        return replace(self, name=name, num_phases=num_phases, num_features=column.shape[1])

    def _log_probability(
        self, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, ""]:
        """Of the whole column, given the values that a chain keeps."""
        return data._all_steps.sum(self.log_density(values | self.fixed, phase, data))

    def _evidence(self, values: Values, data: Sequences) -> Float[Array, "steps phases"]:
        def throughout(phase: Array) -> Array:
            terms = self.log_density(values, jnp.full(data.num_steps, phase), data)
            if jnp.shape(terms) != (data.num_steps,):
                raise InputError(f"{type(self).__name__}.log_density must give one number for each step.")
            return terms

        return jax.vmap(throughout, out_axes=1)(jnp.arange(self.num_phases, dtype=jnp.int32))

    def _replica(
        self, key: PRNGKeyArray, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, "steps features"]:
        """It is missing where the data are."""
        column = data.columns[self.name]
        drawn = jnp.asarray(self.simulate(key, values, phase, data), float).reshape(column.shape)
        return jnp.where(jnp.isnan(column), jnp.nan, drawn)

    def _posterior(
        self, key: PRNGKeyArray, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Values:
        """As `_complete`, with what is integrated out drawn given the data."""
        return self._complete(key, values)

    def _check(self, data: Sequences) -> None:
        super()._check(data)
        width = require_column(self.name, data, f"The model observes {self.name}").shape[-1]
        if width != self.num_features:
            raise InputError(
                f"The model's {self.name} has {self.num_features} features, and the data's {width}."
            )
