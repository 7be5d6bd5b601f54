"""A stream that has one component of an emission family in each phase."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models._checks import is_traced
from gazezoo.models._distributions import Conditional
from gazezoo.models._errors import InputError
from gazezoo.models._families.family import Family
from gazezoo.models._parts.part import Values
from gazezoo.models._parts.stream import Stream
from gazezoo.models._phase import emissions
from gazezoo.models._phase.family_settings import build_family
from gazezoo.models._phase.settings import PRESETS
from gazezoo.models._phase.variables import Labels
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences


class Observed(Stream):
    """A column whose distribution depends on the phase alone, and comes from an emission family.

    Steps at which the column is NaN tell nothing. The family's parameters are in
    `parameters.parts[name]`, with the phases as their first axis.

    Examples:
        >>> from gazezoo.models import compose
        >>> data = Sequences.from_arrays(columns={"pupil": np.random.default_rng(0).normal(size=(4, 50))})
        >>> type(compose(data, phases=2, pupil=Observed("student-t")).streams["pupil"].family).__name__
        'StudentT'

    Attributes:
        family: Whatever `emissions` takes. One that is given by name follows the scale of the column.
    """

    family: Any = "gaussian"

    @property
    def covariates(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.family.inputs().columns)

    def _bound(self, name: str, num_phases: int, data: Sequences) -> Stream:
        bound = super()._bound(name, num_phases, data)
        assert isinstance(bound, Observed)
        if np.isnan(np.asarray(data.columns[name])).all():
            raise InputError(f"The column {name} has no values.")
        pieces = partial(np.split, indices_or_sections=np.cumsum(np.asarray(data.lengths))[:-1])
        columns = {name: pieces(np.asarray(column)) for name, column in data.columns.items()}
        as_gaze = Sequences.from_arrays(columns.pop(name), columns=columns, allow_missing=True)
        settings = PRESETS["default"] | {"emissions": self.family, "component_concentration": None}
        return replace(bound, family=build_family(as_gaze, settings, ()))

    def _check(self, data: Sequences) -> None:
        super()._check(data)
        if is_traced(data.columns[self.name]):
            return
        column = np.asarray(data.columns[self.name])
        if self.family.inputs().lags and np.isnan(column).any():
            raise InputError(f"{self.name} has missing values, and its family reads the previous step.")
        if len(points := column[~np.isnan(column).all(1)]):
            Family.check(self.family, points)
            self.family.check(points)

    def _as_gaze(self, data: Sequences) -> tuple[Sequences, Bool[Array, " steps"]]:
        """The column as the gaze of every step, with zeros where it has no value, and where it has one."""
        column = jnp.asarray(data.columns[self.name])
        present = ~jnp.isnan(column).all(1)
        steps = jnp.arange(data.num_steps, dtype=jnp.int32)
        points = jnp.where(present[:, None], column, 0)
        return replace(data, gaze=points, gaze_step=steps, _gaze_timeline=data._timeline), present

    def _statistics(self, phase: Int[Array, " steps"], data: Sequences) -> Any:
        view, present = self._as_gaze(data)
        phase = jnp.where(present, phase, self.num_phases)
        return emissions.component_statistics(self.family, view, phase, 0 * phase, (self.num_phases, 1))

    def _no_statistics(self) -> Any:
        return emissions.no_statistics(self.family, self.num_features, (self.num_phases, 1))

    def _centres(self, key: PRNGKeyArray) -> Array:
        return emissions.draw_centres(key, self.family, self.num_phases)

    def _free(self) -> dict[str, Any]:
        """A chain keeps the centres, and integrates the components out."""

        def score(centres: Array) -> Array:
            return jnp.sum(jax.vmap(self.family._log_centre_prior)(centres))

        like = jax.eval_shape(self._centres, jax.random.key(0))
        return {"centres": Conditional(self._centres, score, like.shape, False)} if like.size else {}

    def _start(self) -> Values:
        return self._prior(jax.random.key(0))

    def _centres_of(self, values: Values) -> Array:
        return values.get("centres", jnp.zeros((self.num_phases, 0)))

    def _values(self, centres: Array, components: Any) -> Values:
        leaves = jax.tree.leaves_with_path(components)
        named = {jax.tree_util.keystr(path, simple=True, separator="."): x[:, 0] for path, x in leaves}
        return {name or "component": x for name, x in named.items()} | (
            {"centres": centres} if centres.size else {}
        )

    def _components(self, values: Mapping[str, Any]) -> Any:
        """The family's own form of them, with the phases as the first axis."""
        like = jax.eval_shape(
            lambda key: self._drawn(key, self._prior(key), self._no_statistics()), jax.random.key(0)
        )
        return jax.tree.map_with_path(
            lambda path, _: values[jax.tree_util.keystr(path, simple=True, separator=".") or "component"],
            like,
        )

    def _drawn(self, key: PRNGKeyArray, values: Values, statistics: Any) -> Any:
        return emissions.draw_components(key, self.family, statistics, self._centres_of(values))

    def _complete(self, key: PRNGKeyArray, values: Values) -> Values:
        return self._values(self._centres_of(values), self._drawn(key, values, self._no_statistics()))

    def _posterior(
        self, key: PRNGKeyArray, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Values:
        return self._values(self._centres_of(values), self._drawn(key, values, self._statistics(phase, data)))

    def _draw(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        phase = jnp.where(self._as_gaze(data)[1], labels, self.num_phases)
        occupied = data._all_steps.count((self.num_phases,), phase)[:, None] > 0
        given = self._statistics(labels, data), occupied, self._centres_of(values)
        return self._values(
            *emissions.draw_centres_and_components(subkey(key, "family"), self.family, *given)
        )

    def _sites(self, part: str) -> Values:
        with numpyro.handlers.scope(prefix=part, divider="."):
            return self._values(jnp.zeros(0), self.family.numpyro_prior((self.num_phases, 1)))

    def _log_probability(
        self, values: Values, phase: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, ""]:
        return emissions.log_marginals(
            self.family, self._statistics(phase, data), self._centres_of(values)
        ).sum()

    def log_density(
        self, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, " steps"]:
        (view, present), family = self._as_gaze(data), self.family
        chosen = jax.tree.map(lambda x: x[labels], self._components(values))
        return jnp.where(present, jax.vmap(family.log_density)(chosen, emissions.rows(family, view)), 0)

    def simulate(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, "steps features"]:
        components = jax.tree.map(lambda x: x[:, None], self._components(values))
        slots = Labels(labels, labels, 0 * labels, labels)
        return emissions.draw_points(key, self.family, components, slots, self._as_gaze(data)[0])

    @property
    def phase_axes(self) -> dict[str, tuple[int, ...]]:
        names = jax.eval_shape(lambda key: self._complete(key, self._prior(key)), jax.random.key(0))
        return dict.fromkeys(names, (0,))
