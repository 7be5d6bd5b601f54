"""The paired invariance test.

Draw (state, data) pairs from the prior, so that each state is an exact posterior draw for its data.
A correct kernel leaves the mean of every statistic as it was. The pairs are independent, so the
mean difference over its standard error is a standard normal score. A kernel passes below 4.5,
which a correct one exceeds on one of 40 statistics about once in 4,000 runs.
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from support.prior import draw_observations, draw_prior, with_observations

LIMIT = 4.5
BATCH = 200


def _same(labels):
    return np.triu(labels[:, :, None] == labels[:, None, :], 1)


def _distinct(labels):
    return (~_same(labels).any(1)).sum(-1)


def _pairs(*factors):
    return np.prod(np.broadcast_arrays(*factors), 0).sum((1, 2))


def _of_gaze(data, states, gaze):
    phase, state = states.labels.phase[:, np.asarray(data.gaze_step)], states.labels.state
    each, component = np.arange(len(state))[:, None], state * 1000 + states.labels.component
    distance = np.log1p(((gaze[:, :, None] - gaze[:, None]) ** 2).sum(-1))
    centre, log_weight = states.gaze.centres[each, state], states.gaze.log_weights[each, state]
    opens = ~_same(component).any(1)
    stays = (state[:, 1:] == state[:, :-1]) & (np.asarray(data._gaze_timeline.position)[1:] > 0)
    first_of_second = int(np.flatnonzero(np.asarray(data._gaze_timeline.position) == 0)[1])
    move = np.where(data._gaze_timeline.is_first, -1, np.roll(state, 1, 1)) * 1000 + state
    return {
        "states": _distinct(state),
        "components": opens.sum(-1),
        "most components": ((state[:, :, None] == state[:, None]) & opens[:, None]).sum(-1).max(-1),
        "pairs in a state": _pairs(_same(state)),
        "pairs in a component": _pairs(_same(component)),
        "pairs in a state, by distance": _pairs(_same(state), distance),
        "pairs in a component, by distance": _pairs(_same(component), distance),
        "pairs in a state and phase": _pairs(_same(state), _same(phase)),
        "pairs of one move in a phase": _pairs(_same(move), _same(phase)),
        "self-transitions": stays.sum(-1),
        "self-transitions in the first sequence": stays[:, :first_of_second].sum(-1),
        "same start": (state[:, 0] == state[:, first_of_second]) & (phase[:, 0] == phase[:, first_of_second]),
        "state weights": np.exp(log_weight).sum(-1),
        "log state weights": log_weight.sum(-1),
        "state rest": np.exp(states.gaze.log_weights[:, -1]),
        "centres": ((centre - 0.3) ** 2).sum((1, 2)),
        "centres from points": np.log1p(((centre - gaze) ** 2).sum(-1)).sum(-1),
    }


def _of_words(data, states, words):
    topic, step = states.labels.topic, np.asarray(data.phrase_step)
    each, phase = np.arange(len(topic))[:, None], states.labels.phase[:, step]
    context = np.asarray(data.context[data._timeline.sequence])[None, step]
    phrase = np.asarray(data.word_phrase)
    return {
        "topics": _distinct(topic),
        "pairs in a topic": _pairs(_same(topic)),
        "pairs in a topic and word": _pairs(_same(topic[:, phrase]), _same(words)),
        "pairs in a phase and word": _pairs(_same(phase[:, phrase]), _same(words)),
        "pairs in a topic and phase": _pairs(_same(topic), _same(phase)),
        "pairs in a topic, phase and context": _pairs(_same(topic), _same(phase), _same(context)),
        "word 0 in the last phase": ((words == 0) & (phase[:, phrase] == 1)).sum(-1),
        "topic weights": np.exp(states.words.log_weights[each, topic]).sum(-1),
        "topic rest": np.exp(states.words.log_weights[:, -1]),
    }


def statistics(model, data, states, gaze, words):
    """Functions of a state and its data that ignore which slot holds what."""
    states, gaze, words = jax.device_get((states, gaze, words))
    phase = states.labels.phase
    found = {
        "pairs in a phase": _pairs(_same(phase)),
        "phase changes": (np.diff(phase) != 0).sum(-1),
        "steps in the last phase": phase.sum(-1),
    }
    if states.gaze is not None:
        found |= _of_gaze(data, states, gaze.astype(float))
    if states.words is not None:
        found |= _of_words(data, states, words)
        if model.topics.context_topic_concentration is not None:
            at = np.arange(len(phase))[:, None], phase[:, np.asarray(data.phrase_step)], states.labels.topic
            found["phases' topic weights"] = np.exp(states.words.log_phase_weights[at]).sum(-1)
    informative = {
        "state_concentration": "state rest",
        "transition_concentration": "pairs of one move in a phase",
        "component_concentration": "components",
        "topic_concentration": "topic rest",
        "phase_topic_concentration": "pairs in a topic and phase",
        "context_topic_concentration": "pairs in a topic, phase and context",
        "word_concentration": "pairs in a topic and word",
    }
    for name, values in states.concentrations.items():
        shape, rate = model.hyperpriors[name]
        found[name] = np.log(values * rate / shape)
        found[f"{name} squared"] = found[name] ** 2
        found[f"{name} by {informative[name]}"] = found[name] * found[informative[name]]
    return {name: np.asarray(values, float) for name, values in found.items()}


class Verdict(NamedTuple):
    scores: dict
    moved: dict
    """For each statistic, the share of pairs in which it changed."""
    acceptance: dict
    overflow: float
    failures: int

    @property
    def worst(self):
        return max(map(abs, self.scores.values()))

    def require_invariance(self, *must_move):
        print(f"largest |z| {self.worst:.2f}, acceptance {self.acceptance}, overflow {self.overflow:.1e}")
        assert {name: z for name, z in self.scores.items() if not abs(z) < LIMIT} == {}
        assert self.failures == 0
        assert self.overflow < 1e-3
        assert all(rate > 0.05 for rate in self.acceptance.values()), self.acceptance
        assert all(self.moved[name] > 0.05 for name in must_move), self.moved


def paired_test(kernel, model, data, capacity, *, size, repeats, finite=False, redraw=False, keep=None):
    """Apply `kernel(key, model, state, data) -> (state, {name: MoveInfo})` to every pair.

    With `redraw`, the data are drawn afresh between applications, as in Geweke (2004). `keep` gives
    each pair's probability of being kept, which tilts the prior.
    """
    rng = np.random.default_rng(0)
    states, gaze, words = draw_prior(rng, model, data, size, capacity, finite)
    if keep is not None:
        kept = np.flatnonzero(rng.random(size) < keep(np.asarray(states.labels.phase), np.asarray(words)))
        states, gaze, words = jax.tree.map(
            lambda x: x[kept[: len(kept) // BATCH * BATCH]], (states, gaze, words)
        )
        size = len(gaze)
    before = statistics(model, data, states, gaze, words)

    @jax.jit
    @jax.vmap
    def compiled(key, state, gaze, words):
        return kernel(key, model, state, with_observations(data, gaze, words))

    def apply(*pairs):
        pairs = jax.device_get(pairs)
        batches = (jax.tree.map(itemgetter(slice(at, at + BATCH)), pairs) for at in range(0, size, BATCH))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *(compiled(*batch) for batch in batches))

    infos = []
    for key in jax.random.split(jax.random.PRNGKey(0), repeats):
        states, info = apply(jax.random.split(key, size), states, gaze, words)
        infos.append(info)
        if redraw:
            gaze, words = draw_observations(rng, model, data, states)
    after = statistics(model, data, states, gaze, words)

    # Differences within rounding are no movement.
    changes = {
        name: np.where(np.isclose(after[name], x, 1e-5, 1e-5), 0, after[name] - x)
        for name, x in before.items()
    }
    moves = jax.tree.map(lambda *values: np.concatenate(values), *infos)
    return Verdict(
        scores={name: float(x.mean() / x.std() * size**0.5) for name, x in changes.items() if x.any()},
        moved={name: float((x != 0).mean()) for name, x in changes.items()},
        acceptance={
            n: round(float(m.accepted.sum() / m.proposed.sum()), 2)
            for n, m in moves.items()
            if m.proposed.any()
        },
        overflow=float(np.any([move.overflow for move in moves.values()], (0, 1)).mean()),
        failures=int(sum(move.failed.sum() for move in moves.values())),
    )
