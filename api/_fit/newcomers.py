"""Decoding sequences of which the fit has no parameters: those of an unknown group, and new documents."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax

from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import Parameters, SequenceModel, Sequences
from gazezoo.models._model.scoring import Decoded, decode
from gazezoo.models._streams.topics.stream import phrase_log_likelihood

_ROUNDS = 30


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


def _with_new_documents(model: SequenceModel, parameters: Parameters, data: Sequences) -> Parameters:
    """Each document's topic weights, by rounds of collapsed variational updates (Asuncion et al. 2009)."""
    words, topics = parameters.words, model._with_learned(parameters.concentrations).topics
    assert words is not None
    unseen = np.asarray(words.log_topic_weights)[-1, 0]
    base = np.exp(unseen[:-1].astype(float)) * np.asarray(topics.context_topic_concentration)
    used, document = np.flatnonzero(base), np.asarray(topics.phrase_context(data))
    fits = softmax(np.asarray(phrase_log_likelihood(words, data), float)[:, used], -1)
    members = csr_array(
        (np.ones(len(document)), (document, np.arange(len(document)))), (data.num_sequences, len(document))
    )
    shares = np.zeros_like(fits)
    for _ in range(_ROUNDS):
        shares = fits * (base[used] + ((members @ shares)[document] - shares).clip(min=0))
        shares /= shares.sum(-1, keepdims=True)
    weights = base[used] + members @ shares
    table = np.tile(unseen, (data.num_sequences + 1, 1, 1))
    table[:-1, 0, used] = np.log(weights / weights.sum(-1, keepdims=True))
    return replace(parameters, words=replace(words, log_topic_weights=jnp.asarray(table)))


def with_pooled_group(
    model: SequenceModel, parameters: Parameters, data: Sequences, draw: Draw, train: Sequences
) -> tuple[Parameters, Sequences]:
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
    return parameters, data


def decode_anyone(
    model: SequenceModel, parameters: Parameters, data: Sequences, draw: Draw, train: Sequences
) -> Decoded:
    if model.has_words and model.topics.by_sequence and data is not train and data.num_words:
        parameters = _with_new_documents(model, parameters, data)
    return decode(model, *with_pooled_group(model, parameters, data, draw, train))
