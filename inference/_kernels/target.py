"""What a kernel is to sample: read from a model and its data, or found inside a NumPyro model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from numpyro.ops.provenance import eval_provenance
from numpyro.primitives import Messenger

from gazezoo.models import Capacity, InputError, SequenceModel, Sequences
from gazezoo.models._model.sites import TAG, Role, observed
from gazezoo.models._parametric import Parametric


class Target(NamedTuple):
    model: SequenceModel
    """At the present values of the other blocks' sites. It learns only what this kernel owns."""
    data: Sequences
    capacity: Capacity | None
    site_names: dict[str, str]
    """Where a handler such as `scope` may have renamed the variables."""


def only_argument(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Sequences:
    given = [*args, *kwargs.values()]
    if len(given) != 1:
        raise InputError("Pass the data, and nothing else, after the key: mcmc.run(key, data).")
    data: Sequences = given[0]
    return data


class _Survey(Messenger):  # type: ignore[misc]
    """Runs a NumPyro model without drawing anything, and notes our sites."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.values = values or {}
        self.others: dict[str, tuple[Any, Any]] = {}
        self.roles: dict[str, tuple[str, Role]] = {}
        self.fixed: dict[str, Any] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        name, role = msg["name"], (msg.get("infer") or {}).get(TAG)
        if role is None:
            if msg["value"] is None:
                raise InputError(
                    f"The site {name!r} is not part of a gazezoo model, so this kernel cannot sample it. "
                    f"Give it to another block of numpyro.infer.Gibbs, such as (NUTS(model), [{name!r}])."
                )
            self.others[name] = msg["fn"], msg["value"]
            return
        if role.variable in self.roles:
            raise InputError("A kernel samples one gazezoo model, and this NumPyro model calls several.")
        if (
            msg["scale"] is not None
            or msg["cond_indep_stack"]
            or type(msg["fn"]).__name__ == "MaskedDistribution"
        ):
            raise InputError(
                f"The site {name!r} is scaled, masked or in a plate, which this kernel cannot honour."
            )
        self.roles[role.variable] = name, role
        if msg["value"] is None:
            msg["value"] = self.values.get(name, role.placeholder)
        else:
            self.fixed[role.variable] = msg["value"]


def find_target(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any], finite: bool
) -> Target:
    survey = _Survey()
    with survey:
        function(*args, **kwargs)
    if not survey.roles:
        raise InputError("This NumPyro model never calls a gazezoo model. Put model(data) in it.")
    *_, (_, role) = survey.roles.values()
    if role.finite != finite:
        raise InputError(
            "BlockedGibbs samples the weak limit, and the other kernels the infinite model. "
            f"For this one, call model(data, finite={finite})."
        )
    model, fixed, data = role.model, survey.fixed, observed(role.model, role.data)
    settable = {x.qualify(own): (name, own) for name, x in model.streams.items() for own in x.hyperpriors}
    for name, part in model.parts.items():
        if isinstance(part, Parametric):
            settable |= {part.qualify(own): (name, own) for own in part.free_priors()}
    of_parts: dict[str, dict[str, Any]] = {}
    for variable, (name, _) in survey.roles.items():
        if variable in fixed and variable in settable:
            part, parameter = settable[variable]
            of_parts.setdefault(part, {})[parameter] = fixed[variable]
        elif (variable in fixed) != (variable in data):
            problem = (
                "must be observed" if variable in data else "must belong to this kernel, with no given value"
            )
            raise InputError(f"The site {name!r} {problem}.")
    return Target(
        model.with_settings(**of_parts),
        role.data.with_values(**{k: jnp.asarray(fixed[k], x.dtype) for k, x in data.items() if k in fixed}),
        role.capacity,
        {variable: name for variable, (name, _) in survey.roles.items() if variable not in fixed},
    )


def refuse_dependents(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    """A sweep reads only its own model's density, and would ignore another site that depends on it."""

    def densities(**values: Any) -> dict[str, Any]:
        with (survey := _Survey(values)):
            function(*args, **kwargs)
        return {name: law.log_prob(value) for name, (law, value) in survey.others.items()}

    with (survey := _Survey()):
        function(*args, **kwargs)
    own = {
        name: role.placeholder
        for variable, (name, role) in survey.roles.items()
        if variable not in survey.fixed
    }
    for name, causes in eval_provenance(densities, **own).items():
        if causes:
            raise InputError(
                f"The site {name!r} depends on {min(causes)!r}, which this kernel would sample without "
                "regard to it. Make what depends on the phases a stream of gazezoo.models.compose, and what "
                "depends on the states a feature of their stream, with a Product of families. A "
                "concentration or a part's parameter can belong to another block of numpyro.infer.Gibbs."
            )
