"""A mixture's clusters as states, so that one set of tables, estimates and figures serves every model."""

from dataclasses import replace

import jax
import numpy as np

from gazezoo.inference import Draw
from gazezoo.models import AbstractStream, SequenceModel, States


def is_mixture(stream: AbstractStream | None) -> bool:
    """Return whether the stream has one state, whose components are its clusters."""
    return isinstance(stream, States) and not stream.dynamics


def _as_states(stream: AbstractStream, draw: Draw) -> Draw:
    own, labels = jax.device_get((draw.parameters.parts[stream.name], draw.labels))
    weights, size = own.log_component_weights[0], own.shared.max_components
    centres = np.repeat(own.shared.centres, size, 0)
    own = replace(
        own,
        shared=replace(own.shared, log_weights=weights, centres=centres, max_components=1),
        log_transitions=np.broadcast_to(weights, (*own.log_transitions.shape[:2], size + 1, size + 1)),
        log_component_weights=np.tile(np.array([0, -np.inf], weights.dtype), (size, 1)),
        components=jax.tree.map(lambda x: x.swapaxes(0, 1), own.components),
    )
    state, component = stream.label("state"), stream.label("component")
    swapped = labels._replace(**{state: labels[component], component: labels[state]})
    return Draw(replace(draw.parameters, parts=draw.parameters.parts | {stream.name: own}), swapped)


def with_chains(model: SequenceModel) -> SequenceModel:
    """Return the model that decodes the draws of `clusters_as_states`."""
    return model.map_streams(lambda stream: stream.updated(dynamics=True) if is_mixture(stream) else stream)


def clusters_as_states(model: SequenceModel, chains: list[list[Draw]]) -> list[list[Draw]]:
    """Return the draws with each mixture as a Markov chain whose rows all equal its weights."""
    for stream in filter(is_mixture, model.streams.values()):
        chains = [[_as_states(stream, draw) for draw in draws] for draws in chains]
    return chains
