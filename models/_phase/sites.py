"""A model as NumPyro sample sites: the chain's state, one array a site, and then the data."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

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
from gazezoo.models._phase.variables import Capacity, ChainState, Labels, SharedStates, SharedTopics, census
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences

if TYPE_CHECKING:
    from gazezoo.models._phase.model import SequenceModel

TAG = "gazezoo"
"""The key in a site's `infer` under which a kernel finds its `Role`."""
OBSERVED = "gaze", "words"


class Role(NamedTuple):
    """What a site stands for, whatever a handler has made of its name."""

    variable: str
    placeholder: Array
    model: "SequenceModel"
    data: Sequences
    capacity: Capacity
    finite: bool


def blank_state(model: "SequenceModel", data: Sequences, capacity: Capacity, finite: bool) -> ChainState:
    """Everything in the first slot."""

    def first_slot(*shape: int) -> Array:
        return jnp.full(shape, -jnp.inf, float).at[..., 0].set(0)

    gaze = words = None
    if model.num_features:
        centre = jax.eval_shape(model.emissions._prior_centre, jax.random.key(0))
        centres = jnp.zeros((capacity.states, *centre.shape))
        gaze = SharedStates(first_slot(capacity.states + 1), centres, capacity.components)
    if model.has_words:
        words = SharedTopics(
            first_slot(capacity.topics + 1), first_slot(model.num_phases, capacity.topics + 1)
        )
    sizes = data.num_steps, len(data.gaze_step), len(data.gaze_step), len(data.phrase_step)
    return ChainState(Labels(*(jnp.zeros(size, jnp.int32) for size in sizes)), gaze, words, {}, finite)


def variables(state: ChainState) -> dict[str, Array]:
    """A chain's state by the names of its sites."""
    found = state.labels._asdict() | state.concentrations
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
    return replace(state, labels=Labels(*(every[name] for name in Labels._fields)), gaze=gaze, words=words)


def latent_names(model: "SequenceModel", state: ChainState, data: Sequences) -> list[str]:
    return [name for name in density.terms(model, state, data) if name not in OBSERVED]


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
    name: str, model: "SequenceModel", state: ChainState, data: Sequences, posterior: bool, key: PRNGKeyArray
) -> Array:
    """A site given the earlier ones. What it has integrated out is drawn, used and dropped."""
    labels, gaze, words, inner = state.labels, state.gaze, state.words, subkey(key, "integrated")
    if name in OBSERVED:
        drawn: Array = getattr(simulation.redraw(key, model, state, data, posterior), name)
        return drawn
    if name == "phase":
        return simulation.draw_phases(key, model, model.phases.draw_transitions(inner, 0), data)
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
def _score(name: str, model: "SequenceModel", state: ChainState, data: Sequences, value: Array) -> Array:
    if name in OBSERVED:
        return density.terms(model, state, replace(data, **{name: value}))[name]()  # type: ignore[arg-type]
    return density.terms(model, with_variables(state, {name: value}), data)[name]()


def _needs_draws(name: str, key: PRNGKeyArray) -> Array:
    raise InputError(
        f'predict="posterior" needs posterior draws of the site {name!r}. Give the kernel keep_state=True.'
    )


def sample_concentrations(model: "SequenceModel", role: Role | None = None) -> "SequenceModel":
    """The model at the values of its learned concentrations' sites."""
    values = {}
    for name, value in model._learned().items():
        infer = {} if role is None else {TAG: role._replace(variable=name, placeholder=value)}
        values[name] = numpyro.sample(name, Gamma(*model.hyperpriors[name]), infer=infer)
    return model._given(values)


def sample_sites(
    model: "SequenceModel", data: Sequences, capacity: Capacity, finite: bool, predict: str | None
) -> None:
    role = Role("", jnp.zeros(()), model, data, capacity, finite)
    model, state = sample_concentrations(model, role), blank_state(model, data, capacity, finite)
    for name in density.terms(model, state, data):
        value = getattr(data, name) if name in OBSERVED else variables(state)[name]
        draw = partial(_draw, name, model, state, data, predict == "posterior" and name in OBSERVED)
        law = Conditional(
            partial(_needs_draws, name) if predict == "posterior" and name not in OBSERVED else draw,
            partial(_score, name, model, state, data),
            value.shape,
            discrete=jnp.issubdtype(value.dtype, jnp.integer),
        )
        infer = {TAG: role._replace(variable=name, placeholder=value, model=model)}
        drawn = numpyro.sample(
            name, law, obs=value if name in OBSERVED and predict is None else None, infer=infer
        )
        if jnp.shape(drawn) != value.shape:
            raise InputError(
                f"The site {name!r} has the shape {value.shape}, and was given {jnp.shape(drawn)}. "
                "Call the model with the data and the capacity that the values came from."
            )
        if name not in OBSERVED:
            state = with_variables(state, {name: jnp.asarray(drawn, value.dtype)})
    for name, number in census(state, data).items():
        numpyro.deterministic(name, number)
