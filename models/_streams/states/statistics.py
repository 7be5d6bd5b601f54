"""What the testing kit watches in a stream of states."""

from typing import Any

import numpy as np

from gazezoo.models import PartState, Sequences
from gazezoo.models._streams.states.prior import StatePrior
from gazezoo.models.toolkit.clustering import distinct, pairs, same


def summary_statistics(
    stream: StatePrior, states: PartState, values: np.ndarray, data: Sequences
) -> dict[str, Any]:
    """Return the statistics of a batch of states and values, and which says most of each concentration."""
    points, channel = np.nan_to_num(values.astype(float)), stream.channel(data)
    phase, state = states.labels.phase[:, np.asarray(channel.step)], states.labels.state
    each, component = np.arange(len(state))[:, None], state * 1000 + states.labels.component
    distance = np.log1p(((points[:, :, None] - points[:, None]) ** 2).sum(-1))
    centre, log_weight = states.kept.centres[each, state], states.kept.log_weights[each, state]
    opens = ~same(component).any(1)
    stays = (state[:, 1:] == state[:, :-1]) & (np.asarray(channel.timeline.position)[1:] > 0)
    first_of_second = np.append(np.flatnonzero(np.asarray(channel.timeline.position) == 0), -1)[1]
    move = np.where(channel.timeline.is_first, -1, np.roll(state, 1, 1)) * 1000 + state
    found: dict[str, Any] = {
        "states": distinct(state),
        "components": opens.sum(-1),
        "most components": ((state[:, :, None] == state[:, None]) & opens[:, None]).sum(-1).max(-1),
        "pairs in a state": pairs(same(state)),
        "pairs in a component": pairs(same(component)),
        "pairs in a state, by distance": pairs(same(state), distance),
        "pairs in a component, by distance": pairs(same(component), distance),
        "pairs in a state and phase": pairs(same(state), same(phase)),
        "pairs of one move in a phase": pairs(same(move), same(phase)),
        "self-transitions": stays.sum(-1),
        "self-transitions in the first sequence": stays[:, :first_of_second].sum(-1),
        "same start": (state[:, 0] == state[:, first_of_second]) & (phase[:, 0] == phase[:, first_of_second]),
        "state weights": np.exp(log_weight).sum(-1),
        "log state weights": log_weight.sum(-1),
        "state rest": np.exp(states.kept.log_weights[:, -1]),
        "points": np.arcsinh(points).sum((1, 2)),
    }
    if centre.size:
        flat = centre.reshape(len(state), -1)
        found |= {"centres": (flat**2).sum(-1), "sum of centres": flat.sum(-1)}
    if centre.shape == points.shape:
        found["centres from points"] = np.log1p(((centre - points) ** 2).sum(-1)).sum(-1)
    return found | {
        "state_concentration": "state rest",
        "transition_concentration": "pairs of one move in a phase",
        "component_concentration": "components",
        "state_stickiness": "self-transitions",
        "mean_precision": "centres from points",
    }
