"""Split a topic in two, or merge two, together with their weights."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._moves.topic_allocator import TopicDivision, allocate
from gazezoo.models import ChainState, Items, PartState, SequenceModel, Sequences, Topics
from gazezoo.models.toolkit.dirichlet import draw_dirichlet
from gazezoo.models.toolkit.metropolis import (
    MoveInfo,
    choose,
    propose_split_or_merge,
    repeat,
    require_infinite,
)
from gazezoo.models.toolkit.numerics import log_beta, log_rise, log_rise_change, logsumexp
from gazezoo.models.toolkit.random import subkey, uniform


class _Sides(NamedTuple):
    """The counts of topics A and B."""

    phrases: Int[Array, "contexts phases 2"]
    words: Int[Array, "vocabulary 2"]


class _Weights(NamedTuple):
    """The log weight of A and B together, and the log shares that each has of it."""

    total: Float[Array, ""]
    shares: Float[Array, " 2"]
    total_by_phase: Float[Array, " phases"]
    shares_by_phase: Float[Array, "phases 2"]


def _lowest_level(topics: Topics, weights: _Weights) -> tuple[Array, Array]:
    """Return the topic's log prior count in each phase's urns, and the sides' log shares of it."""
    log_concentration = jnp.log(
        topics.context_topic_concentration if topics.contexts else topics.phase_topic_concentration
    )
    if topics.has_both_levels:
        return log_concentration + weights.total_by_phase, weights.shares_by_phase
    return log_concentration + weights.total[None], weights.shares[None]


def _draws_directly(topics: Topics, sides: _Sides) -> Bool[Array, "contexts 1"]:
    """Return which contexts have no urn: the last, where there are contexts."""
    size = len(sides.phrases)
    return (jnp.arange(size)[:, None] == size - 1) & topics.contexts


def _expected_tables(count: Array, shape: Array) -> Array:
    return jnp.where(count > 0, 1 + shape * jnp.log1p((jnp.maximum(count, 1) - 1) / (shape + 1)), 0)


def _tables(
    topics: Topics, sides: _Sides, weights: _Weights
) -> tuple[Float[Array, " 2"], Float[Array, "phases 2"]]:
    """Return about how many tables each side has, overall and by phase, to propose its share from."""
    in_urns = _expected_tables(sides.phrases, jnp.exp(_lowest_level(topics, weights)[0])[:, None] / 2)
    by_phase = jnp.where(_draws_directly(topics, sides)[..., None], sides.phrases, in_urns).sum(0)
    if not topics.has_both_levels:
        return by_phase.sum(0), by_phase
    shape = topics.phase_topic_concentration * jnp.exp(weights.total) / 2
    return _expected_tables(by_phase, shape).sum(0), by_phase


def _draw_shares(key: PRNGKeyArray, topics: Topics, sides: _Sides, weights: _Weights) -> _Weights:
    overall, by_phase = _tables(topics, sides, weights)
    shares = draw_dirichlet(subkey(key, "overall"), overall)
    of_phases = jnp.broadcast_to(shares, by_phase.shape)
    if topics.has_both_levels:
        prior = topics.phase_topic_concentration * jnp.exp(weights.total + shares)
        of_phases = draw_dirichlet(subkey(key, "phases"), prior + by_phase)
    return weights._replace(shares=shares, shares_by_phase=of_phases)


def _log_apart(
    log_shapes: Float[Array, "*#batch 2"],
    log_joint_shape: Float[Array, "*#batch"],
    counts: Int[Array, "*batch 2"],
) -> Float[Array, "*batch"]:
    """Return the log rising factorials of two counts, against that of their sum. The larger count cancels."""
    is_first = counts[..., 0] > counts[..., 1]
    of_larger, of_smaller = (
        jnp.where(is_first, log_shapes[..., at], log_shapes[..., 1 - at]) for at in (0, 1)
    )
    shrunk = log_rise_change(log_joint_shape, counts.sum(-1), of_larger, counts.max(-1))
    return shrunk + log_rise(of_smaller, counts.min(-1))


def _weighted(counts: Array, log_shares: Array) -> Array:
    return jnp.where(counts > 0, counts * log_shares, 0).sum(-1)


def _log_weights_ratio(topics: Topics, sides: _Sides, weights: _Weights) -> Float[Array, ""]:
    """Return the shares' log prior with its Jacobian, against their proposal."""
    overall, by_phase = _tables(topics, sides, weights)
    ratio = jnp.log(topics.topic_concentration) + log_beta(*overall) - _weighted(overall, weights.shares)
    if not topics.has_both_levels:
        return ratio
    log_shape = jnp.log(topics.phase_topic_concentration) + weights.total
    apart = log_rise(log_shape + weights.shares, by_phase).sum(-1) - log_rise(log_shape, by_phase.sum(-1))
    return ratio + (apart - _weighted(by_phase, weights.shares_by_phase)).sum()


def _log_split_ratio(topics: Topics, sides: _Sides, weights: _Weights) -> Float[Array, ""]:
    """Return log R for a split, but for the allocator's log q."""
    log_shape, shares = _lowest_level(topics, weights)
    of_phrases = jnp.where(
        _draws_directly(topics, sides),
        _weighted(sides.phrases, shares),
        _log_apart(log_shape[:, None] + shares, log_shape, sides.phrases),
    )
    # The urn's total is one more row, with the opposite sign.
    counts = jnp.concatenate([sides.words, sides.words.sum(0, keepdims=True)])
    is_total = jnp.arange(len(counts)) == topics.vocabulary_size
    log_shapes = jnp.log(topics.word_concentration * jnp.where(is_total, topics.num_known, 1))
    rows = _log_apart(jnp.stack([log_shapes] * 2, -1), log_shapes, counts)
    of_words = jnp.where(is_total, -rows, rows).sum()
    return _log_weights_ratio(topics, sides, weights) + of_phrases.sum() + of_words


def _pick_anchors(
    key: PRNGKeyArray, word: Int[Array, " phrases"], context: Int[Array, " phrases"], every: Items
) -> Bool[Array, "2 phrases"]:
    """Return any phrase, and then any, or one with its word, or one of its context. It reads no label."""
    first, kind, second = uniform(key, (3,))
    is_a = every.choose(first, jnp.ones(len(word), bool))
    alike = jnp.where(kind < 1 / 3, word, jnp.where(kind < 2 / 3, context, 0))
    return jnp.stack([is_a, every.choose(second, alike == every.sum(jnp.where(is_a, alike, 0)))])


def _attempt(
    key: PRNGKeyArray, state: PartState, topics: Topics, data: Sequences, word: Int[Array, " phrases"]
) -> tuple[PartState, MoveInfo]:
    shared, topic, every = state.kept, state.labels.topic, (channel := topics.channel(data)).items
    grid, context = (topics.num_rows(data), topics.num_phases), topics.phrase_context(data)
    cell = context * topics.num_phases + state.labels.phase[channel.step]
    is_anchor = _pick_anchors(subkey(key, "anchors"), word, context, every)

    def at_anchors(values: Int[Array, " phrases"]) -> Int[Array, " 2"]:
        return jnp.stack([every.sum(jnp.where(marked, values, 0)) for marked in is_anchor]).astype(jnp.int32)

    slots, is_proposed = at_anchors(topic), ~every.any(is_anchor.all(0))
    splits, member = slots[0] == slots[1], every.only_real((topic == slots[0]) | (topic == slots[1]), False)

    def count_sides(in_b: Bool[Array, " phrases"]) -> _Sides:
        side = jnp.where(member, in_b, 2)
        words = channel.all_words.count((2, topics.vocabulary_size), side[channel.word_item], channel.words)
        return _Sides(every.count((2, grid[0] * grid[1]), side, cell).T.reshape(*grid, 2), words.T)

    def both(log_weights: Float[Array, "*batch topics+1"]) -> tuple[Array, Array]:
        pair = log_weights[..., slots] - jnp.where(splits, jnp.log(2), 0)
        total = logsumexp(pair)
        return total, pair - total[..., None]

    weights = _Weights(*both(shared.log_weights), *both(shared.log_phase_weights))
    current = member & (topic == slots[1]) & ~splits

    def divide() -> tuple[Array, Array]:
        shapes = jnp.broadcast_to(jnp.exp(_lowest_level(topics, weights)[0]), grid).ravel()
        sizes = every.count(shapes.shape, jnp.where(member, cell, len(shapes)))
        task = TopicDivision(cell, word, member, is_anchor, at_anchors(cell), at_anchors(word), sizes, shapes)
        return allocate(subkey(key, "allocate"), task, channel, topics, splits, current)

    def weigh(in_b: Bool[Array, " phrases"]) -> tuple[tuple[Array, _Weights], Array]:
        sides = count_sides(in_b)
        new = lax.cond(
            splits, lambda: _draw_shares(subkey(key, "shares"), topics, sides, weights), lambda: weights
        )
        return (in_b, new), jnp.where(splits, 1, -1) * _log_split_ratio(topics, sides, new)

    (in_b, drawn), accepted, log_ratio = propose_split_or_merge(
        key, (current, weights), is_proposed, splits, current, divide, weigh
    )
    is_free = jnp.isneginf(shared.log_weights[:-1])
    no_room, slot_b = accepted & splits & ~is_free.any(), jnp.where(splits, is_free.argmax(), slots[1])

    def placed(log_weights: Array, total: Array, shares: Array) -> Array:
        pair = total[..., None] + jnp.where(splits, shares, jnp.array([0, -jnp.inf]))
        return log_weights.at[..., jnp.stack([slots[0], slot_b])].set(pair)

    new = (
        jnp.where(in_b, jnp.where(splits, slot_b, slots[0]), topic).astype(topic.dtype),
        type(shared)(placed(shared.log_weights, *drawn[:2]), placed(shared.log_phase_weights, *drawn[2:])),
    )
    topic, shared = choose(accepted & ~no_room, new, (topic, shared))
    state = replace(state, labels=state.labels._replace(topic=topic), kept=shared)
    return state, topics.info(is_proposed, accepted, log_ratio, topic=no_room)


def split_merge_topics(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    *,
    attempts: int = 1,
    stream: str | None = None,
) -> tuple[ChainState, MoveInfo]:
    """Propose to split a topic in two, or to merge two.

    Each attempt picks two words of the data. If they share a topic, it proposes to split that topic
    between them, and otherwise to merge their two. The topics' weights are divided or added with them.
    """
    require_infinite(state)
    topics = model.at(state.concentrations).stream(stream, Topics)
    channel = topics.channel(data)
    word = channel.words
    if len(word) != channel.size:
        word = word[jnp.searchsorted(channel.word_item, jnp.arange(channel.size))]
    own, info = repeat(
        key, partial(_attempt, topics=topics, data=data, word=word), state.of(topics), attempts
    )
    return state.updated(topics, own), info
