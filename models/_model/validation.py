"""A first run of each new part, so that a mistake in it gets a message that names it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool
from numpyro.distributions import Distribution, biject_to

from gazezoo.models import InputError, PhaseProcess, Sequences, Stream
from gazezoo.models._parametric import Parametric


def _validate_priors(part: Parametric, data: Sequences) -> None:
    title, priors = type(part).__name__, part.priors()
    if not isinstance(part.covariates, tuple | list):
        raise InputError(f"{title}.covariates must be a tuple of names, such as ({part.covariates!r},).")
    if not isinstance(priors, dict):
        raise InputError(f"{title}.priors must return a dict of NumPyro distributions, by name.")
    for name, prior in priors.items():
        if not isinstance(prior, Distribution) or prior.support.is_discrete:
            raise InputError(f"The prior of {title}'s {name} must be a continuous NumPyro distribution.")
        biject_to(prior.support)
    part.check_data(data)


def _first(flags: Bool[np.ndarray, " steps"], data: Sequences) -> str:
    at, timeline = int(flags.argmax()), data.timeline
    return f"step {int(timeline.position[at]) + 1} of sequence {int(timeline.sequence[at]) + 1}"


def validate_process(process: PhaseProcess, data: Sequences) -> None:
    _validate_priors(process, data)
    title, owner = type(process).__name__, np.asarray(process.phase_of_node())
    if (
        owner.ndim != 1
        or owner.dtype.kind not in "iu"
        or set(owner.tolist()) != set(range(process.num_phases))
    ):
        raise InputError(
            f"{title}.phase_of_node must give every phase, from 0 to {process.num_phases - 1}, a node."
        )

    def logits(process: PhaseProcess, data: Sequences) -> Array:
        inputs = {name: column[0] for name, column in process.inputs(data).items()}
        return jnp.asarray(process.transition_logits(process.placeholder({}) | process.fixed, inputs))

    def rows(process: PhaseProcess, data: Sequences) -> Array:
        return process.node_chain(process.placeholder({}) | process.fixed, data).log_transitions

    found, shape = jax.eval_shape(logits, process, data).shape, (len(owner) + 1, len(owner))
    if found != shape:
        raise InputError(
            f"{title}.transition_logits must have the shape {shape}, with the start as row 0, not {found}."
        )
    table = np.asarray(jax.jit(rows)(process, data))
    if (broken := np.isnan(table).any((0, 2))).any():
        raise InputError(
            f"Row {broken.argmax()} of {title}.transition_logits has NaN or inf, or allows nothing."
        )


def validate_stream(stream: Stream, data: Sequences) -> None:
    _validate_priors(stream, data)

    def best(stream: Stream, data: Sequences) -> Array:
        return jnp.max(stream.log_evidence(stream.placeholder({}) | stream.fixed, data), -1)

    terms, title = np.asarray(jax.jit(best)(stream, data)), f"{type(stream).__name__} gives {stream.name}"
    if (broken := np.isnan(terms) | (terms == np.inf)).any():
        raise InputError(
            f"{title} a density that is not a number at {_first(broken, data)}. Check its parameters' "
            "ranges. Under a multivariate distribution, a step must have all of its features or none."
        )
    if (impossible := terms == -np.inf).any():
        raise InputError(
            f"{title} no probability at {_first(impossible, data)}: the value is outside its range."
        )
