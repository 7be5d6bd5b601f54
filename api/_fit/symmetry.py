"""Which phases a model tells apart, and which could trade their numbers without changing its density."""

from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo.inference import Draw
from gazezoo.models import Labels, MarkovPhases, OrderedPhases, PartState, SequenceModel, Sequences
from gazezoo.models._parametric import Parametric, Values


def unaligned_parts(model: SequenceModel) -> list[str]:
    """Return the parts whose parameters cannot follow a renumbering, since their `phase_axes` is None."""
    parts = model.parts.items() if model.num_phases > 1 else ()
    return [name for name, part in parts if isinstance(part, Parametric) and part.phase_axes is None]


@jax.jit
def _log_density(
    part: Parametric, kept: Values, phase: Int[Array, " steps"], data: Sequences, swap: Int[Array, " phases"]
) -> Float[Array, ""]:
    for name, axes in (part.phase_axes or {}).items():
        for axis in axes if name in kept else ():
            kept = kept | {name: jnp.take(kept[name], swap, axis)}
    terms = part.log_terms(PartState(Labels(phase=swap[phase]), kept), data)
    return sum((term().sum() for term in terms.values()), jnp.zeros(()))


def phase_classes(model: SequenceModel, draw: Draw, train: Sequences) -> Int[np.ndarray, " phases"]:
    """Return a number for each phase, which it shares with just those that it can trade places with.

    A user's part may treat a phase in a way of its own. That shows if a swap changes its density at a draw.
    """
    classes = np.arange(size := model.num_phases)
    if isinstance(model.phases, OrderedPhases):
        return classes
    parts = [
        part
        for name, part in model.parts.items()
        if isinstance(part, Parametric) and type(part) is not MarkovPhases
        if name not in unaligned_parts(model)
    ]

    def densities(swap: np.ndarray) -> list[Array]:
        kept = (part.kept(draw.parameters.parts[part.name]) for part in parts)
        return [_log_density(*own, draw.labels.phase, train, swap) for own in zip(parts, kept, strict=True)]

    for a, b in combinations(range(size), 2):
        swap = np.arange(size)
        swap[[a, b]] = b, a
        if np.allclose(densities(swap), densities(np.arange(size)), rtol=1e-5, atol=1e-3):
            classes[b] = classes[a]
    return classes
