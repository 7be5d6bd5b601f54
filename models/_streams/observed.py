"""A stream that has one component of an emission family in each phase."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from gazezoo.models import AbstractStream, Channel, Estimate, InputError, Labels, PartState, Sequences
from gazezoo.models.toolkit import emissions
from gazezoo.models.toolkit.families import build_family, family_estimates
from gazezoo.models.toolkit.random import subkey

_Values = dict[str, Array]


class Observed(AbstractStream):
    """A column whose distribution depends on the phase alone, and comes from an emission family.

    Steps at which the column is NaN tell nothing. The family's parameters are in
    `parameters.parts[name]`, with the phases as their first axis. A chain keeps only their centres.

    Examples:
        >>> import numpy as np
        >>> from gazezoo.models import compose
        >>> data = Sequences.from_arrays(columns={"pupil": np.random.default_rng(0).normal(size=(4, 50))})
        >>> type(compose(data, phases=2, pupil=Observed("student-t")).streams["pupil"].family).__name__
        'StudentT'

    Attributes:
        family: Whatever `emissions` takes. One that is given by name follows the scale of the column.
    """

    takes_padding: ClassVar[bool] = True
    family: Any = "gaussian"

    def bind(self, name: str, num_phases: int, data: Sequences) -> Self:
        bound = super().bind(name, num_phases, data)
        return bound.updated(family=build_family(data, name, {"emissions": self.family}, {}))

    @property
    def covariates(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.family.inputs().columns)

    def check_data(self, data: Sequences, values: bool = True) -> None:
        super().check_data(data, values)
        if self.family.inputs().lags and not data.channels[self.name].is_complete:
            raise InputError(f"{self.name} has missing values, and its family reads the previous step.")
        if values:
            emissions.check_points(self.family, data.channels[self.name], data)

    def _statistics(self, labels: Labels | None, data: Sequences) -> Any:
        if labels is None:
            return emissions.no_statistics(self.family, self.num_features, (self.num_phases, 1))
        channel = data.channels[self.name]
        return emissions.component_statistics(
            self.family, channel, data, labels.phase[channel.step], 0, (self.num_phases, 1)
        )

    def _centres(self, values: _Values) -> Array:
        return values.get("centres", jnp.zeros((self.num_phases, 0)))

    def _values(self, centres: Array, components: Any) -> _Values:
        named = {_name_of(path): x[:, 0] for path, x in jax.tree.leaves_with_path(components)}
        return named | ({"centres": centres} if centres.size else {})

    def _components(self, values: _Values) -> Any:
        """Return the family's own form of them, with the phases as the first axis."""
        like = _blank_component.eval_shape(self.family, self.num_features)
        return jax.tree.map_with_path(lambda path, _: values[_name_of(path)], like)

    def log_terms(self, state: PartState, data: Sequences, weights: bool = True) -> dict[str, Any]:
        centres = self._centres(state.kept)
        prior = {self.qualify("centres"): lambda: jax.vmap(self.family.log_centre_prior)(centres).sum()}
        return (prior if centres.size else {}) | {
            self.name: lambda: emissions.log_marginals(
                self.family, self._statistics(state.labels, data), centres
            ).sum()
        }

    def draw_kept(
        self, key: PRNGKeyArray, sizes: Mapping[str, int], finite: bool, given: Mapping[str, Array]
    ) -> _Values:
        return self._values(emissions.draw_centres(key, self.family, self.num_phases), {})

    def placeholder(self, sizes: Mapping[str, int]) -> _Values:
        return self.draw_kept(subkey(jax.random.key(0), "centres"), sizes, False, {})

    def kept(self, parameters: _Values) -> _Values:
        return self._values(self._centres(parameters), {})

    def complete(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, posterior: bool = False
    ) -> _Values:
        statistics = self._statistics(state.labels if posterior else None, data)
        centres = self._centres(state.kept)
        return self._values(centres, emissions.draw_components(key, self.family, statistics, centres))

    def draw_parameters(
        self, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int = 1
    ) -> tuple[_Values, _Values]:
        channel = data.channels[self.name]
        occupied = channel.items.count((self.num_phases,), state.labels.phase[channel.step])[:, None] > 0
        given = self._statistics(state.labels, data), occupied, self._centres(state.kept)
        centres, components = emissions.draw_centres_and_components(
            subkey(key, "family"), self.family, *given
        )
        return self._values(centres, components), {}

    def summed_out(self, data: Sequences, sizes: Mapping[str, int]) -> _Values:
        with self.scope():
            return self._values(jnp.zeros(0), self.family.numpyro_prior((self.num_phases, 1)))

    def log_evidence(
        self, parameters: _Values, data: Sequences, new: bool = False
    ) -> Float[Array, "steps phases"]:
        score = jax.vmap(jax.vmap(self.family.log_density, (None, 0)), (0, None))
        rows = emissions.rows(self.family, data.channels[self.name], data)
        return self.by_step(score(self._components(parameters), rows).T, data)

    def simulate_channel(
        self, key: PRNGKeyArray, parameters: _Values, labels: Labels, data: Sequences, known: int = 0
    ) -> Channel:
        channel = data.channels[self.name]
        chosen = jax.tree.map(lambda x: x[labels.phase[channel.step]], self._components(parameters))
        return emissions.draw_points(key, self.family, chosen, channel, data, known)

    def estimates(self, parameters: _Values, labels: Labels, data: Sequences) -> Iterator[Estimate]:
        for one in family_estimates(self.family, self._components(parameters), data.channels[self.name]):
            yield one._replace(axes=("phase",))


def _name_of(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".") or "component"


@partial(jax.jit, static_argnums=1)
def _blank_component(family: Any, num_features: int) -> Any:
    """Under `jit`, so that its shapes are worked out once for all the draws of a fit."""
    return jax.tree.map(jnp.zeros_like, emissions.component_structure(family, num_features))
