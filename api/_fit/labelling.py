"""The reported labels of some trials: the training trials' from the draws, and new ones' by decoding."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from gazezoo._fit.alignment import Alignment, likeliest
from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.consensus import Overlap
from gazezoo._fit.draws import tally, whole
from gazezoo._fit.kinds import ByKind, nested_levels
from gazezoo._fit.unseen import decode_anyone
from gazezoo.inference import Draw
from gazezoo.models import Parameters, SequenceModel, Sequences


class Labelled(NamedTuple):
    data: Sequences
    labels: ByKind
    """From 1."""
    chances: ByKind
    """Of every label, for each kind that is in no other."""
    weights: ByKind
    """What each item adds to a share. Trials that were decoded have no draws, so their labels count."""


def label_training(alignment: Alignment) -> Labelled:
    return Labelled(alignment.chains.train, alignment.reference, alignment.chances, alignment.chances)


def _in_use(model: SequenceModel, draw: Draw) -> Parameters:
    """Return the parameters without the slots that no training item has, since those have no label."""
    parts = dict(draw.parameters.parts)
    for name, stream in model.streams.items():
        sizes, own, allowed = stream.sizes(stream.kept(parts[name])), stream.own_labels(draw.labels), {}
        for level in stream.levels():
            nouns = [*filter(None, [level.within]), level.noun]
            shape = tuple(sizes[noun] for noun in nouns)
            allowed[level.noun] = tally(shape, *(own[noun] for noun in nouns)) > 0
        parts[name] = stream.restricted(parts[name], allowed)
    return replace(draw.parameters, parts=parts)


def _components(alignment: Alignment, kind: str, slots: ByKind, within: np.ndarray) -> Any:
    """Return each item's label within these of the level above, by the rule of the consensus."""
    model, reference = alignment.chains.model, alignment.reference
    if is_mixture(model.streams[model.levels()[kind].stream]):
        return within
    both = np.column_stack([reference[nested_levels(model)[kind]], reference[kind]])
    pairs, known = np.unique(both, axis=0, return_inverse=True)
    scores = Overlap(alignment.pooled_pairs(kind), known).scores(alignment.pooled_pairs(kind, slots))
    is_within: Any = pairs[:, 0] == within[:, None]
    best = np.where(is_within, scores, -np.inf).argmax(1)
    return pairs[best, 1]


def label_new(alignment: Alignment, data: Sequences) -> Labelled:
    """Return the likeliest labels, by the mean of their probabilities under the pooled draws."""
    chains, chances, each = alignment.chains, ByKind(), []
    for chain, at in chains.pooled:
        draw = whole(chains.model, chains.draws[chain][at], chains.train)
        parameters = _in_use(chains.model, draw)
        found = jax.device_get(decode_anyone(chains.model, parameters, data, draw, chains.train))
        for kind, own in found.probabilities.items():
            number = alignment.map_of(kind, chain, at).number[: own.shape[1]]
            mapped = own[:, : len(number)] @ np.eye(alignment.sizes[kind] + 1)[number, 1:]
            chances[kind] = chances.get(kind, 0) + mapped / len(chains.pooled)
        each.append(found.labels)
    labels = ByKind({kind: likeliest(chains.model, kind, own) for kind, own in chances.items()})
    weights = ByKind({kind: np.eye(alignment.sizes[kind])[own - 1] for kind, own in labels.items()})
    slots = ByKind({kind: np.array([own[kind] for own in each]) for kind in each[0]})
    for kind, outer in nested_levels(chains.model).items():
        if outer in labels:
            labels[kind] = _components(alignment, kind, slots, labels[outer])
    return Labelled(data, labels, chances, weights)
