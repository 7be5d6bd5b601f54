"""A mixture's clusters as states, so that one set of tables, estimates and figures serves every model."""

from dataclasses import replace

import jax
import numpy as np

from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import SequenceModel


def is_mixture(model: SequenceModel) -> bool:
    """Whether the model has one state, whose components are its clusters."""
    return bool(model.num_features) and model.states.state_concentration is None


def state_noun(model: SequenceModel) -> str:
    return "cluster" if is_mixture(model) else "state"


def _as_states(draw: Draw) -> Draw:
    gaze, labels = jax.device_get((draw.parameters.gaze, draw.labels))
    weights, size = gaze.log_component_weights[0], gaze.shared.max_components
    centres = np.repeat(gaze.shared.centres, size, 0)
    gaze = replace(
        gaze,
        shared=replace(gaze.shared, log_weights=weights, centres=centres, max_components=1),
        log_transitions=np.broadcast_to(weights, (*gaze.log_transitions.shape[:2], size + 1, size + 1)),
        log_component_weights=np.tile(np.array([0, -np.inf], weights.dtype), (size, 1)),
        components=jax.tree.map(lambda x: x.swapaxes(0, 1), gaze.components),
    )
    swapped = labels._replace(state=labels.component, component=labels.state)
    return Draw(replace(draw.parameters, gaze=gaze), swapped)


def clusters_as_states(model: SequenceModel, chains: list[list[Draw]]) -> list[list[Draw]]:
    """A mixture is a Markov chain whose rows all equal its weights. Other models' draws stay as they are."""
    return [list(map(_as_states, draws)) for draws in chains] if is_mixture(model) else chains
