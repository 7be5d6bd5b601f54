"""Decoding trials whose group the fit does not know."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import Parameters, PhaseHMM, Sequences
from gazezoo.models._phase.predictive import Decoded, decode


def transition_counts(
    draw: Draw, train: Sequences, num_groups: int
) -> Float[np.ndarray, "groups phases states+1 states"]:
    """From the start (row 0) or a slot, to a slot."""
    assert draw.parameters.gaze is not None
    state, line = np.asarray(draw.labels.state), train._gaze_timeline
    source = np.where(np.asarray(line.position) == 0, 0, np.roll(state, 1) + 1)
    group = np.asarray(train.group)[np.asarray(line.sequence)]
    _, phases, rows, _ = draw.parameters.gaze.log_transitions.shape
    counts = np.zeros((num_groups, phases, rows, rows - 1))
    np.add.at(counts, (group, np.asarray(draw.labels.phase)[np.asarray(train.gaze_step)], source, state), 1)
    return counts


def decode_anyone(
    model: PhaseHMM, parameters: Parameters, data: Sequences, draw: Draw, train: Sequences
) -> Decoded:
    """Group -1 follows the mean of the groups' matrices, each row weighted by how often its group used it.

    The weights are those of `draw` on `train`, and `parameters` are that draw's, perhaps restricted.
    """
    size, group = model.states.num_groups, np.asarray(data.group)
    if size > 1 and parameters.gaze is not None and group.min() < 0:
        uses = transition_counts(draw, train, size).sum(-1, keepdims=True) + 1e-6
        own = np.asarray(parameters.gaze.log_transitions)
        pooled = logsumexp(own + np.log(uses / uses.sum(0)), 0, keepdims=True)
        every = jnp.asarray(np.concatenate([own, pooled]), own.dtype)
        parameters = replace(parameters, gaze=replace(parameters.gaze, log_transitions=every))
        data = replace(data, group=jnp.asarray(np.where(group < 0, size, group), group.dtype))
    return decode(model, parameters, data)
