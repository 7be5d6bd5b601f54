"""A model as NumPyro sample sites: the chain's state, one array a site, and then the data."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, PRNGKeyArray
from numpyro.distributions import Gamma

from gazezoo.models._compile import compiled
from gazezoo.models._distributions import Conditional
from gazezoo.models._errors import GazezooWarning, InputError
from gazezoo.models._phase import density, emissions, simulation
from gazezoo.models._phase.assembly import Assembly
from gazezoo.models._phase.variables import (
    Capacity,
    ChainState,
    Labels,
    SharedStates,
    SharedTopics,
    count_in_use,
)
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences

TAG = "gazezoo"
"""The key in a site's `infer` under which a kernel finds its `Role`."""


@dataclass(frozen=True, eq=False)
class Role:
    """What a site stands for, whatever a handler has made of its name.

    NumPyro makes a site's `infer` the metadata of a pytree, which JAX hashes and compares. So a role, which
    holds arrays, is known by its identity.
    """

    variable: str
    placeholder: Array
    model: Any
    """The `SequenceModel` that was called."""
    data: Sequences
    capacity: Capacity
    finite: bool


def blank_state(model: Assembly, data: Sequences, capacity: Capacity, finite: bool) -> ChainState:
    """Everything in the first slot."""

    def first_slot(*shape: int) -> Array:
        return jnp.full(shape, -jnp.inf, float).at[..., 0].set(0)

    gaze = words = None
    if model.num_features:
        centre = jax.eval_shape(model.emissions._prior_centre, jax.random.key(0))
        centres = jnp.zeros((capacity.states, *centre.shape))
        even = model.states.even_weights()
        gaze = SharedStates(
            first_slot(capacity.states + 1) if even is None else even, centres, capacity.components
        )
    if model.has_words:
        words = SharedTopics(
            first_slot(capacity.topics + 1), first_slot(model.num_phases, capacity.topics + 1)
        )
    sizes = data.num_steps, len(data.gaze_step), len(data.gaze_step), len(data.phrase_step)
    labels = Labels(*(jnp.zeros(size, jnp.int32) for size in sizes))
    parts = starting_values(model) if any(part._free() for part in model._parts.values()) else {}
    return ChainState(labels, gaze, words, {}, finite, parts)


@compiled()
def starting_values(model: Assembly) -> dict[str, dict[str, Array]]:
    """Those of the parts."""
    return model._kept({name: part._start() for name, part in model._parts.items()})


def observed(model: Assembly, data: Sequences) -> dict[str, Array]:
    """The data by the names of their sites."""
    return {"gaze": data.gaze, "words": data.words} | {name: data.columns[name] for name in model.streams}


def with_observed(data: Sequences, values: Mapping[str, Any]) -> Sequences:
    own = {name: value for name, value in values.items() if name in ("gaze", "words")}
    return replace(data, **own, columns=data.columns | {k: x for k, x in values.items() if k not in own})


def part_variables(state: ChainState) -> dict[str, Array]:
    return {f"{part}.{name}": value for part, values in state.parts.items() for name, value in values.items()}


def variables(state: ChainState) -> dict[str, Array]:
    """A chain's state by the names of its sites."""
    found = state.labels._asdict() | state.concentrations | part_variables(state)
    if state.gaze is not None:
        found |= {"log_state_weights": state.gaze.log_weights, "centres": state.gaze.centres}
    if (words := state.words) is not None:
        found |= {"log_topic_weights": words.log_weights, "log_phase_topic_weights": words.log_phase_weights}
    return found


def with_variables(state: ChainState, values: Mapping[str, Array]) -> ChainState:
    every, gaze, words = variables(state) | dict(values), state.gaze, state.words
    if gaze is not None:
        gaze = replace(gaze, log_weights=every["log_state_weights"], centres=every["centres"])
    if words is not None:
        words = SharedTopics(every["log_topic_weights"], every["log_phase_topic_weights"])
    parts = {part: {name: every[f"{part}.{name}"] for name in names} for part, names in state.parts.items()}
    labels = Labels(*(every[name] for name in Labels._fields))
    return replace(state, labels=labels, gaze=gaze, words=words, parts=parts)


def latent_names(model: Assembly, state: ChainState, data: Sequences) -> list[str]:
    return [name for name in density.terms(model, state, data) if name not in observed(model, data)]


@custom_vmap
def _in_any_draw(flag: Bool[Array, "..."]) -> Bool[Array, ""]:
    """`any`, over what `vmap` maps too. A mapped callback would be compiled once for every draw."""
    return flag.any()


_in_any_draw.def_vmap(lambda size, mapped, flag: (_in_any_draw(flag), False))


def _within(name: str, labels: Array, size: int) -> Array:
    message = f"A draw of {name!r} fell beyond its array. Give the model capacity=Capacity({name}s=...)."
    warn = partial(jax.debug.callback, lambda: warnings.warn(message, GazezooWarning, stacklevel=1))
    lax.cond(_in_any_draw(labels == size), warn, lambda: None)
    return jnp.minimum(labels, size - 1)


@compiled("name", "posterior")
def _draw(
    name: str, model: Assembly, state: ChainState, data: Sequences, posterior: bool, key: PRNGKeyArray
) -> Array:
    """A site given the earlier ones. What it has integrated out is drawn, used and dropped."""
    labels, gaze, words, inner = state.labels, state.gaze, state.words, subkey(key, "integrated")
    if name in observed(model, data):
        return observed(model, simulation.redraw(key, model, state, data, posterior))[name]
    if name == "phase":
        values = model.phases._complete(inner, state.parts.get("phases", {}))
        return simulation.draw_phases(key, model, values, data)
    if gaze is not None and name in ("log_state_weights", "centres", "state", "component"):
        if name == "log_state_weights":
            return simulation.prior_state_weights(key, model, gaze.max_states, state.finite)
        if name == "centres":
            return emissions.draw_centres(key, model.emissions, gaze.max_states)
        of_gaze = simulation.prior_gaze(inner, model, gaze, state.finite)
        if name == "state":
            return _within(
                name, simulation.draw_states(key, model, of_gaze, labels.phase, data), gaze.max_states
            )
        return _within(
            name, simulation.draw_components(key, of_gaze, labels.state, data), gaze.max_components
        )
    assert words is not None
    if name == "log_topic_weights":
        return simulation.prior_topic_weights(key, model, words.max_topics, state.finite)
    by_phase = (
        words.log_phase_weights if "log_phase_topic_weights" in latent_names(model, state, data) else None
    )
    if name == "log_phase_topic_weights":
        return simulation.prior_words(key, model, data, words.log_weights).shared.log_phase_weights
    of_words = simulation.prior_words(inner, model, data, words.log_weights, by_phase)
    return _within(name, simulation.draw_topics(key, model, of_words, labels.phase, data), words.max_topics)


@compiled("name")
def _score(name: str, model: Assembly, state: ChainState, data: Sequences, value: Array) -> Array:
    if name in observed(model, data):
        return density.terms(model, state, with_observed(data, {name: value}))[name]()
    return density.terms(model, with_variables(state, {name: value}), data)[name]()


def _needs_draws(name: str, key: PRNGKeyArray) -> Array:
    raise InputError(
        f'predict="posterior" needs posterior draws of the site {name!r}. Give the kernel keep_state=True.'
    )


class _NoValue(Exception):
    """A site was given no value, and there is no key with which to draw one."""


class _Site(Conditional):
    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        if key is None:
            raise _NoValue
        return super().sample(key, sample_shape)


def _end_replay(name: str, placeholder: Array) -> None:
    """ArviZ replays a model on a kernel's draws, which by default have no labels.

    Such a replay ends at the first label, with no observed site and a density of NaN.
    """
    if numpyro.deterministic("log_density", None) is None:
        raise InputError(
            f"The site {name!r} has no value. Give it one, or a key through numpyro.handlers.seed."
        )
    unknown = Conditional(lambda key: placeholder, lambda value: jnp.array(jnp.nan), placeholder.shape, False)
    numpyro.sample(name, unknown, rng_key=jax.random.key(0))


def sample_concentrations(model: Assembly, role: Role | None = None) -> Assembly:
    """The model at the values of its learned concentrations' sites."""
    values = {}
    for name, value in model._learned().items():
        infer = {} if role is None else {TAG: replace(role, variable=name, placeholder=value)}
        values[name] = numpyro.sample(name, Gamma(*model.hyperpriors[name]), infer=infer)
    return model._with_concentrations(values)


def sample_sites(
    model: Assembly, data: Sequences, capacity: Capacity, finite: bool, predict: str | None
) -> None:
    role = Role("", jnp.zeros(()), model, data, capacity, finite)
    model, state = sample_concentrations(model, role), blank_state(model, data, capacity, finite)
    given = observed(model, data)
    priors = {
        f"{name}.{key}": law for name, part in model._parts.items() for key, law in part._free().items()
    }
    for name in density.terms(model, state, data):
        value = given[name] if name in given else variables(state)[name]
        draw = partial(_draw, name, model, state, data, predict == "posterior" and name in given)
        law = _Site(
            partial(_needs_draws, name) if predict == "posterior" and name not in given else draw,
            partial(_score, name, model, state, data),
            value.shape,
            discrete=jnp.issubdtype(value.dtype, jnp.integer),
        )
        infer = {TAG: replace(role, variable=name, placeholder=value, model=model)}
        try:
            drawn = numpyro.sample(
                name,
                priors.get(name, law),
                obs=value if name in given and predict is None else None,
                infer=infer,
            )
        except _NoValue:
            return _end_replay(name, value)
        if jnp.shape(drawn) != value.shape:
            raise InputError(
                f"The site {name!r} has the shape {value.shape}, and was given {jnp.shape(drawn)}. "
                "Call the model with the data and the capacity that the values came from."
            )
        if name not in given:
            state = with_variables(state, {name: jnp.asarray(drawn, value.dtype)})
    for name, number in count_in_use(state, data).items():
        numpyro.deterministic(name, number)
