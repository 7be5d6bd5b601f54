"""The settings of a stream of states: their defaults, which follow the data, and changes to them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from gazezoo.models import Categorical, DiagonalGaussian, Gaussian, InputError, Sequences
from gazezoo.models._streams.states.prior import StatePrior
from gazezoo.models.toolkit.checks import require_choice, require_count, require_number, require_positive
from gazezoo.models.toolkit.concentrations import usual_priors
from gazezoo.models.toolkit.emissions import check_points
from gazezoo.models.toolkit.families import build_family

CONCENTRATIONS = "state_concentration", "transition_concentration", "component_concentration"
FIXED_COMPONENTS, _MOST_STATES = 3, 100


class StateSettings(StatePrior):
    """Until `bind` has built the family, its settings wait in `emission_settings` and `emission_defaults`."""

    slots: tuple[int, int] = eqx.field(static=True)
    emission_settings: dict[str, Any]
    emission_defaults: dict[str, Any]

    def _defaults(self, data: Sequences, is_categorical: bool) -> dict[str, float]:
        found = dict(zip((*CONCENTRATIONS, "state_stickiness"), (1 / 20, 1 / 16, 1 / 100, 0.0), strict=True))
        if self.num_states is not None:
            # Every row of transitions, and every state's weights of its components, is then uniform.
            return found | {
                "transition_concentration": self.num_states,
                "component_concentration": FIXED_COMPONENTS,
            }
        if is_categorical and not self.mixtures:
            # A bias to stay keeps a state from splitting by area.
            return found | {"transition_concentration": 1.0, "state_stickiness": 10.0}
        # With less, a transition that one person never made is all but ruled out for them.
        return found | ({"transition_concentration": 1.0} if self.dynamics and data.num_groups > 1 else {})

    def bind(self, name: str, num_phases: int, data: Sequences) -> Self:
        bound = super().bind(name, num_phases, data)
        number = self.num_states
        if number is not None and require_count("The number of states", number) > _MOST_STATES:
            raise InputError(f"A fixed number of states can be at most {_MOST_STATES}, not {number}.")
        given = self.emission_settings | ({} if self.emissions is None else {"emissions": self.emissions})
        family = build_family(data, name, given, self.emission_defaults)
        if self.mixtures and not family.is_conjugate:
            raise InputError(
                f"{type(family).__name__} has no conjugate prior, so a state cannot be a mixture of its "
                "components. Use States(mixtures=False), StickyHMM, or component_concentration=None."
            )
        values = {}
        for key, default in self._defaults(data, isinstance(family, Categorical)).items():
            values[key] = default if isinstance(own := getattr(self, key), str) and own == "auto" else own
        stickiness = _stickiness(values.pop("state_stickiness"), data.num_groups if self.dynamics else 1)
        absent = {"state_concentration": not self.dynamics, "component_concentration": not self.mixtures}
        values = {key: None if absent.get(key) else require_number(key, x) for key, x in values.items()}
        bound = bound.updated(
            emissions=family,
            state_stickiness=stickiness,
            emission_settings={},
            emission_defaults={},
            **values,
        )
        is_given = "mean_precision" in given or not isinstance(self.emissions, str | None)
        learned = usual_priors(bound.concentrations().keys() & (() if is_given else ["mean_precision"]))
        return bound.updated(hyperpriors=learned)

    @property
    def covariates(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.emissions.inputs().columns)

    def check_data(self, data: Sequences, values: bool = True) -> None:
        super().check_data(data, values)
        if values:
            check_points(self.emissions, self.channel(data), data)

    def concentrations(self) -> dict[str, Any]:
        found = {"state_concentration": self.state_concentration} if self.is_open else {}
        if self.dynamics:
            found |= {
                "transition_concentration": self.transition_concentration,
                "state_stickiness": self.state_stickiness[0],
            }
        if self.mixtures:
            found["component_concentration"] = self.component_concentration
        if type(self.emissions) in (Gaussian, DiagonalGaussian):
            found["mean_precision"] = self.emissions.mean_precision
        return found

    def at(self, concentrations: Mapping[str, Any]) -> Self:
        values = dict(concentrations)
        if "state_stickiness" in values:
            values["state_stickiness"] = jnp.full(self.num_groups, values["state_stickiness"], float)
        if "mean_precision" in values:
            values["emissions"] = eqx.tree_at(
                lambda x: x.mean_precision, self.emissions, values.pop("mean_precision")
            )
        return self.updated(**values)

    def hyperparameters(self) -> tuple[str, ...]:
        of_family = (field.name for field in fields(self.emissions) if not field.metadata.get("static"))
        return tuple(dict.fromkeys([*super().hyperparameters(), *of_family]))

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        stream = self.updated(hyperpriors={k: x for k, x in self.hyperpriors.items() if k not in values})
        for name, value in values.items():
            require_choice(f"setting of {self.name}:", name, self.hyperparameters())
            if name == "state_stickiness":
                stream = stream.updated(state_stickiness=_stickiness(value, self.num_groups))
            elif name in CONCENTRATIONS:
                stream = stream.at({name: require_number(name, value)})
            elif np.shape(value) != (shape := np.shape(getattr(self.emissions, name))):
                raise InputError(f"{name} has the shape {shape}, not {np.shape(value)}.")
            else:
                stream = stream.updated(
                    emissions=replace(stream.emissions, **{name: jnp.asarray(value, float)})
                )
        return stream

    def learning(self, hyperpriors: Mapping[str, tuple[float, float]]) -> Self:
        if "state_stickiness" in hyperpriors and (
            np.ptp(own := np.asarray(self.state_stickiness)) or not own[0]
        ):
            raise InputError("To learn state_stickiness, give it one value above 0 to start from.")
        return super().learning(hyperpriors)


def _stickiness(value: Any, num_groups: int) -> Any:
    require_positive("state_stickiness", value, or_zero=True)
    if np.shape(value) not in ((), (num_groups,)):
        raise InputError(f"state_stickiness must be a single number, or one for each of {num_groups} groups.")
    return jnp.broadcast_to(jnp.asarray(value, float), (num_groups,))
