"""What phase processes and streams share: named parameters with priors, and an exact update of them."""

import abc
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models._checks import as_numbers, is_traced, require_choice
from gazezoo.models._errors import InputError
from gazezoo.models._parts.slice_sampling import slice_each, typical
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences

Values = dict[str, Array]


class Part(eqx.Module):
    """A part is a pytree whose fields are its hyperparameters. Its parameters live in a chain's state."""

    fixed: Values = eqx.field(default_factory=dict, kw_only=True)
    """The parameters that `with_settings` has set, and which are therefore not learned."""
    covariates: ClassVar[tuple[str, ...]] = ()
    """The columns of the data that the part reads, and that nothing in the model explains."""
    if TYPE_CHECKING:

        @property
        def num_phases(self) -> int: ...

    def priors(self) -> dict[str, Any]:
        """A continuous NumPyro distribution for each parameter, by name. They are independent."""
        return {}

    @abc.abstractmethod
    def log_density(
        self, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Float[Array, " steps"]:
        """Each step's term of the joint density."""

    def update(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        """Optional: the next values, by any step that keeps their posterior given the labels.

        The default slices each number in turn, which is exact and needs no tuning. It passes over the
        data about ten times a number, so a conjugate draw is faster where there is one.
        """
        return slice_each(
            key, self._free(), values, lambda at: self.log_density(at, labels, data), data._all_steps
        )

    @property
    def phase_axes(self) -> dict[str, tuple[int, ...]] | None:
        """The axes of each parameter that run over the phases, or None if phases cannot be renumbered."""
        size = self.num_phases
        ours, theirs = _shapes(self), _shapes(replace(self, num_phases=size + 1))  # type: ignore[call-arg]
        axes = {}
        for name, shape in ours.items():
            axes[name] = tuple(at for at, length in enumerate(shape) if length != theirs[name][at])
            if any(shape[at] != size for at in axes[name]):
                return None
        # A parameter may have an entry for each phase under a prior that was written for this many.
        unsure = any(size in shape and not axes[name] for name, shape in ours.items())
        return None if unsure else axes

    @property
    def _has_own_update(self) -> bool:
        return type(self).update is not Part.update

    def _free(self) -> dict[str, Any]:
        """The priors of what is learned, each of one whole array."""
        return {name: prior.to_event() for name, prior in self.priors().items() if name not in self.fixed}

    def _with_fixed(self, part: str, values: Any) -> Self:
        if not isinstance(values, Mapping):
            raise InputError(f"The settings of {part} must map the names of its parameters to values.")
        priors, fixed = self.priors(), dict(self.fixed)
        for name, value in values.items():
            require_choice(f"parameter of {part}:", name, priors)
            if np.shape(value) != (shape := priors[name].shape()):
                raise InputError(f"{part}.{name} has the shape {shape}, not {np.shape(value)}.")
            if not is_traced(value):
                with jax.ensure_compile_time_eval():
                    if not np.all(
                        self.priors()[name].support(numbers := as_numbers(value)) & np.isfinite(numbers).all()
                    ):
                        raise InputError(f"{part}.{name} cannot be {value!r}: its prior rules that out.")
            fixed[name] = jnp.asarray(value, float)
        if self._has_own_update and 0 < len(fixed) < len(priors):
            raise InputError(f"{part} has an update of its own, so set all of its parameters or none.")
        return replace(self, fixed=fixed)

    def _start(self) -> Values:
        return {name: typical(prior) for name, prior in self._free().items()}

    def _prior(self, key: PRNGKeyArray) -> Values:
        return {name: prior.sample(subkey(key, name)).astype(float) for name, prior in self._free().items()}

    def _complete(self, key: PRNGKeyArray, values: Values) -> Values:
        """All parameters, from those that a chain keeps. Any that it integrates out follow their prior."""
        return values | self.fixed

    def _draw(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        """All parameters, after one step on their posterior."""
        every = values | self.fixed
        if not values:
            return every
        new = self.update(key, every, labels, data)
        if not isinstance(new, Mapping) or {k: jnp.shape(x) for k, x in new.items()} != _shapes(self):
            raise InputError(
                f"{type(self).__name__}.update must return arrays of the shapes {_shapes(self)}."
            )
        return {name: jnp.asarray(value, float) for name, value in new.items()} | self.fixed

    def _sites(self, part: str) -> Values:
        """All parameters, as the NumPyro sites of `summed_out`."""
        return {
            name: numpyro.sample(f"{part}.{name}", prior) for name, prior in self._free().items()
        } | self.fixed

    def _inputs(self, data: Sequences) -> dict[str, Float[Array, "steps _"]]:
        return {name: data.columns[name] for name in self.covariates}

    def _check(self, data: Sequences) -> None:
        for name in self.covariates:
            column = require_column(name, data, f"{type(self).__name__} has the covariate {name!r}")
            if not is_traced(column) and np.isnan(np.asarray(column)).any():
                raise InputError(f"The column {name} has missing values, which a covariate cannot have.")


def _shapes(part: Part) -> dict[str, tuple[int, ...]]:
    return {name: tuple(prior.shape()) for name, prior in part.priors().items()}


def require_column(name: str, data: Sequences, reason: str) -> Float[Array, "steps _"]:
    if name not in data.columns:
        found = f"only {', '.join(data.columns)}" if data.columns else "none"
        raise InputError(
            f"{reason}, and of columns the data have {found}. Use data.with_columns({name}=...)."
        )
    return data.columns[name]
