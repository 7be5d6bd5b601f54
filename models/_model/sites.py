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

from gazezoo.models import Capacity, ChainState, GazezooWarning, InputError, Labels, Sequences
from gazezoo.models._base.compile import compiled
from gazezoo.models._model.assembly import Assembly
from gazezoo.models._model.simulation import redraw
from gazezoo.models._parametric import Parametric
from gazezoo.models.toolkit.distributions import Conditional
from gazezoo.models.toolkit.random import subkey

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


@compiled("capacity")
def placeholders(model: Assembly, capacity: Capacity) -> dict[str, Any]:
    """Return the `placeholder` of each part that keeps anything."""
    each = {name: part.placeholder(part.own_sizes(capacity)) for name, part in model.parts.items()}
    return {name: kept for name, kept in each.items() if kept}


def blank_state(model: Assembly, data: Sequences, capacity: Capacity, finite: bool) -> ChainState:
    """Return the state that has everything in the first slot."""
    sizes = {"phase": data.num_steps} | {k: data.channels[x.stream].size for k, x in model.levels().items()}
    labels = Labels({name: jnp.zeros(size, jnp.int32) for name, size in sizes.items()})
    return ChainState(labels, placeholders(model, capacity), {}, finite)


def observed(model: Assembly, data: Sequences) -> dict[str, Array]:
    """Return the data by the names of their sites."""
    return {name: data.channels[name].values for name in model.streams}


def kept_variables(part: Any, state: ChainState) -> dict[str, Array]:
    """Return what a state keeps of one part, by the names of its sites."""
    return {part.qualify(name): value for name, value in part.pack(state.of(part).kept).items()}


def variables(model: Assembly, state: ChainState) -> dict[str, Array]:
    """Return a chain's state by the names of its sites."""
    kept = {name: x for part in model.parts.values() for name, x in kept_variables(part, state).items()}
    return {**state.labels, **state.concentrations, **kept}


def with_variables(model: Assembly, state: ChainState, values: Mapping[str, Array]) -> ChainState:
    parts = {
        part.name: part.unpack(
            {k: values.get(part.qualify(k), x) for k, x in part.pack(state.parts[part.name]).items()}
        )
        for part in map(model.parts.__getitem__, state.parts)
    }
    return replace(state, labels=Labels({k: values.get(k, x) for k, x in state.labels.items()}), parts=parts)


def site_owners(model: Assembly, state: ChainState, data: Sequences) -> dict[str, str]:
    """Return the name of each site but the concentrations, in the order of drawing, with that of its part."""
    return {site: name for name, part in model.parts.items() for site in part.log_terms(state.of(part), data)}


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


@compiled("name", "owner", "posterior")
def _draw(
    name: str,
    owner: str,
    model: Assembly,
    state: ChainState,
    data: Sequences,
    posterior: bool,
    key: PRNGKeyArray,
) -> Array:
    """Return a site given the earlier ones. What it has integrated out is drawn, used and dropped."""
    part: Any = model.parts[owner]
    own, inner = state.of(part), subkey(key, "integrated")
    if name == owner:
        return redraw(key, part, state, data, posterior)
    if name == "phase":
        return model.phases.simulate_phases(key, part.complete(inner, own, data), data)
    order, sizes = list(part.log_terms(own, data)), part.sizes(own.kept)
    earlier, nouns = order[: order.index(name)], {level.name: level.noun for level in part.levels()}
    if name in nouns:
        given = Labels(
            {nouns[site]: state.labels[site] for site in earlier if site in nouns}, phase=own.labels.phase
        )
        drawn = part.simulate_labels(key, part.complete(inner, own, data), given, data)
        return _within(name, drawn[nouns[name]], sizes[nouns[name]])
    known = {k: x for k, x in part.pack(own.kept).items() if part.qualify(k) in earlier}
    kept = part.draw_kept(key, sizes, state.finite, known)
    return kept_variables(part, replace(state, **{owner: kept}))[name]


@compiled("name", "owner")
def _score(name: str, owner: str, model: Assembly, state: ChainState, data: Sequences, value: Array) -> Array:
    if name == owner:
        data = data.with_values(**{name: value})
    part = model.parts[owner]
    return part.log_terms(with_variables(model, state, {name: value}).of(part), data)[name]()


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
    """Return the model at the values of its learned concentrations' sites."""
    values = {}
    for name, value in model.learned().items():
        infer = {} if role is None else {TAG: replace(role, variable=name, placeholder=value)}
        values[name] = numpyro.sample(name, Gamma(*model.hyperpriors[name]), infer=infer)
    return model.at(values)


def sample_sites(
    model: Assembly, data: Sequences, capacity: Capacity, finite: bool, predict: str | None
) -> None:
    role = Role("", jnp.zeros(()), model, data, capacity, finite)
    model, state = sample_concentrations(model, role), blank_state(model, data, capacity, finite)
    given = observed(model, data)
    written = [part for part in model.parts.values() if isinstance(part, Parametric)]
    priors = {part.qualify(name): law for part in written for name, law in part.free_priors().items()}
    for name, owner in site_owners(model, state, data).items():
        value = given[name] if name in given else variables(model, state)[name]
        draw = partial(_draw, name, owner, model, state, data, predict == "posterior" and name in given)
        law = _Site(
            partial(_needs_draws, name) if predict == "posterior" and name not in given else draw,
            partial(_score, name, owner, model, state, data),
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
            state = with_variables(model, state, {name: jnp.asarray(drawn, value.dtype)})
    for name, number in model.count_in_use(state, data).items():
        numpyro.deterministic(name, number)
