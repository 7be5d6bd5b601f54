"""Decoding sequences of which the fit has no parameters: those of an unknown group, and new documents."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp, softmax

from gazezoo._fit.clusters import with_chains
from gazezoo._fit.draws import sums_by
from gazezoo.inference import Draw
from gazezoo.models import Parameters, SequenceModel, Sequences, States, Topics
from gazezoo.models._model.scoring import Decoded, decode

_ROUNDS = 30


def _with_new_documents(topics: Topics, words: Any, data: Sequences) -> Any:
    """Return each document's topic weights, by collapsed variational updates (Asuncion et al. 2009)."""
    unseen = np.asarray(words.log_topic_weights)[-1, 0]
    base = np.exp(unseen[:-1].astype(float)) * np.asarray(topics.context_topic_concentration)
    used, document = np.flatnonzero(base), np.asarray(topics.phrase_context(data))
    fits = softmax(np.asarray(topics.phrase_fits(words, data), float)[:, used], -1)
    shares, size = np.zeros_like(fits), data.num_sequences
    for _ in range(_ROUNDS):
        shares = fits * (base[used] + (sums_by(document, shares, size)[document] - shares).clip(min=0))
        shares /= shares.sum(-1, keepdims=True)
    weights = base[used] + sums_by(document, shares, size)
    table = np.tile(unseen, (size + 1, 1, 1))
    table[:-1, 0, used] = np.log(weights / weights.sum(-1, keepdims=True))
    return replace(words, log_topic_weights=jnp.asarray(table))


def with_pooled_group(
    model: SequenceModel, parameters: Parameters, data: Sequences, draw: Draw, train: Sequences
) -> tuple[Parameters, Sequences]:
    """Group -1 follows the mean of the groups' matrices, each row weighted by how often its group used it.

    The weights are those of `draw` on `train`, and `parameters` are that draw's, perhaps restricted.
    """
    size, group, parts = model.num_groups, np.asarray(data.group), dict(parameters.parts)
    if size == 1 or group.min() >= 0:
        return parameters, data
    for name, stream in model.streams.items():
        if isinstance(stream, States) and stream.num_groups > 1:
            own, labels = np.asarray(parts[name].log_transitions), stream.own_labels(draw.labels)
            counts = stream.counts(labels.phase, labels.state, train, own.shape[-1] - 1)
            uses = np.asarray(counts).sum(-1, keepdims=True) + 1e-6
            pooled = logsumexp(own + np.log(uses / uses.sum(0)), 0, keepdims=True)
            extended = jnp.asarray(np.concatenate([own, pooled]), own.dtype)
            parts[name] = replace(parts[name], log_transitions=extended)
    data = replace(data, group=jnp.asarray(np.where(group < 0, size, group), group.dtype))
    return replace(parameters, parts=parts), data


def decode_anyone(
    model: SequenceModel, parameters: Parameters, data: Sequences, draw: Draw, train: Sequences
) -> Decoded:
    for stream in model.at(parameters.concentrations).streams_in(data) if data is not train else ():
        if isinstance(stream, Topics) and stream.documents:
            own = _with_new_documents(stream, parameters.parts[stream.name], data)
            parameters = replace(parameters, parts=parameters.parts | {stream.name: own})
    return decode(with_chains(model), *with_pooled_group(model, parameters, data, draw, train))
