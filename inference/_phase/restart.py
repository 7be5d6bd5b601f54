"""Carrying a chain's state over to larger arrays, to another kernel, or to a model with more parts."""

from dataclasses import astuple, fields, replace

import jax
import jax.numpy as jnp
import numpy as np

from gazezoo.models import Capacity, ChainState, SequenceModel, Sequences
from gazezoo.models._dirichlet import widen
from gazezoo.models._errors import InputError
from gazezoo.models._phase.sites import starting_values
from gazezoo.models._phase.variables import SharedStates


def capacity_of(chain: ChainState, unused: Capacity) -> Capacity:
    sizes = {} if chain.words is None else {"topics": chain.words.max_topics}
    if chain.gaze is not None:
        sizes |= {"states": chain.gaze.max_states, "components": chain.gaze.max_components}
    return replace(unused, **sizes)


def grow(chain: ChainState, capacity: Capacity) -> ChainState:
    """The same state with free slots appended."""
    gaze, words = chain.gaze, chain.words
    if gaze is not None:
        extra = capacity.states - gaze.max_states
        # A free state's centre is redrawn before use, so any valid one will do.
        centres = jnp.concatenate([gaze.centres, jnp.repeat(gaze.centres[-1:], extra, 0)])
        gaze = SharedStates(widen(gaze.log_weights, capacity.states), centres, capacity.components)
    words = jax.tree.map(lambda log_weights: widen(log_weights, capacity.topics), words)
    return replace(chain, gaze=gaze, words=words)


def adopt(
    chain: ChainState, model: SequenceModel, data: Sequences, capacity: Capacity, finite: bool
) -> ChainState:
    """Fit a user's starting state to a kernel: at least its capacity, and just what its model learns."""
    if chain.finite != finite:
        raise InputError(
            "BlockedGibbs samples a finite model, so it shares no states with the other kernels."
        )
    gaze, words = data._gaze_timeline.size, len(data.phrase_step)
    expected = {"phase": data.num_steps, "state": gaze, "component": gaze, "topic": words}
    for name, size in expected.items():
        if (found := len(getattr(chain.labels, name))) != size:
            raise InputError(f"init_params has {found} {name} labels, and these data need {size}.")
    too_high = (
        not isinstance(chain.labels.phase, jax.core.Tracer)
        and np.asarray(chain.labels.phase).max() >= model.num_phases
    )
    if too_high or (chain.words is not None and len(chain.words.log_phase_weights) != model.num_phases):
        raise InputError(
            f"init_params is from a model with another number of phases than {model.num_phases}."
        )
    if chain.gaze is not None:
        centre = jax.eval_shape(model.emissions._prior_centre, jax.random.key(0))
        if chain.gaze.centres.shape[1:] != centre.shape:
            raise InputError("init_params is from a model with another emission family, or other features.")
    own = capacity_of(chain, capacity)
    if model._sized(own) != own:
        raise InputError(
            f"init_params is from a model with more states or components than a {type(model).__name__}."
        )
    if not finite:
        sizes = map(max, astuple(capacity), astuple(capacity_of(chain, capacity)))
        chain = grow(
            chain, Capacity(**{axis.name: size for axis, size in zip(fields(Capacity), sizes, strict=True)})
        )
    elif capacity_of(chain, capacity) != capacity:
        raise InputError("The capacity is the size of BlockedGibbs's model, and init_params has another.")
    learned = {
        name: chain.concentrations.get(name, jnp.asarray(x, float)) for name, x in model._learned().items()
    }
    parts = starting_values(model)
    for part, values in parts.items():
        for name, value in values.items():
            values[name] = chain.parts.get(part, {}).get(name, value)
            if values[name].shape != value.shape:
                raise InputError(f"{part}.{name} has the shape {value.shape}, and init_params has another.")
    return replace(chain, concentrations=learned, parts=parts)
