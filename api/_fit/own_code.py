"""Telling whether the code of a user's own parts and families has been edited.

A stored run knows them only by their names and fields. So it also keeps their log densities at fixed points,
term by term: in a sum over the whole study, the rounding would hide an edit of a prior.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro.distributions.transforms import biject_to

from gazezoo._archive.description import NeedsCodeError, describe_object, rebuild
from gazezoo.models import Channel, Family, Observed, SequenceModel, Sequences, States
from gazezoo.models._families.inputs import rows_of
from gazezoo.models._model.sites import blank_state
from gazezoo.models._parametric import Parametric

_NUM_STEPS, _SCALES = 16, (1.0, 4.0)


def _needs_code(value: Any) -> bool:
    try:
        rebuild(describe_object(value))
    except NeedsCodeError:
        return True
    return False


def _fixed_point(shape: tuple[int, ...], scale: float) -> Array:
    """Return numbers that no random generator, and so no version of JAX, has a say in."""
    return scale * jnp.linspace(0.2, 0.9, int(np.prod(shape))).reshape(shape)


def _some(steps: Array) -> Array:
    """Return the first rows, and as many that are spread evenly back from the last."""
    return jnp.concatenate([steps[:_NUM_STEPS], steps[:: -max(1, len(steps) // _NUM_STEPS)]])


def _of_part(name: str, part: Any, data: Sequences, scale: float) -> Iterator[tuple[str, Array]]:
    values = {}
    for key, prior in part.priors().items():
        onto = biject_to(prior.support)
        values[key] = onto(_fixed_point(onto.inverse_shape(prior.shape()), scale))
        yield f"the prior of {name}.{key}", jnp.append(prior.log_prob(values[key]), values[key])
    num_labels = len(part.phase_of_node()) if name == "phases" else part.num_phases
    labels = (jnp.arange(data.num_steps) // 2) % num_labels
    yield f"the density of {name}", _some(part.log_density(values | part.fixed, labels, data))


def _of_family(
    name: str, family: Family, channel: Channel, data: Sequences, scale: float
) -> Iterator[tuple[str, Array]]:
    centre = _fixed_point(jax.eval_shape(family.draw_centre, jax.random.key(0)).shape, scale)

    def of_point(row: Array) -> Array:
        marginal = family.log_marginal_around(family.statistics(row), centre)
        return marginal + family.log_unsummarised(centre, row)

    points = jax.vmap(of_point)(_some(rows_of(family.inputs(), channel, data)))
    yield f"the prior or the density of {name}", jnp.append(points, family.log_centre_prior(centre))


def _terms(
    model: SequenceModel, own: list[str], data: Sequences, scale: float
) -> Iterator[tuple[str, Array]]:
    for name in own:
        if isinstance(part := model.parts[name], Parametric):
            yield from _of_part(name, part, data, scale)
        elif isinstance(part, States | Observed):
            family = part.emissions if isinstance(part, States) else part.family
            called = "the emissions" if name == "gaze" else name
            yield from _of_family(called, family, data.channels[name], data, scale)
        else:  # A stream with labels of its own has only totals, with all its labels in the first slot.
            state = blank_state(model, data, model.capacity(), False).of(part)
            for site, term in part.log_terms(state, data, False).items():
                yield f"the density of {site}", term()


def own_densities(model: SequenceModel, data: Sequences) -> dict[str, np.ndarray]:
    """Return the terms by what they are of. A model of built-in parts has none."""
    if not (own := [name for name, piece in model.parts.items() if _needs_code(piece)]):
        return {}

    @jax.jit  # A new function at each call, so that JAX traces the code as it is now.
    def evaluate(data: Sequences) -> OrderedDict[str, Array]:
        found = [dict(_terms(model, own, data, scale)) for scale in _SCALES]
        return OrderedDict((name, jnp.stack([one[name] for one in found])) for name in found[0])

    with jax.default_matmul_precision("highest"):
        return {name: np.asarray(terms) for name, terms in evaluate(data).items()}
