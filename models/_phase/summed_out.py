"""The weak limit with every label summed out: a smooth model, for NUTS and SVI."""

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float

from gazezoo.models._dirichlet import with_no_rest
from gazezoo.models._distributions import dirichlet_site
from gazezoo.models._phase import predictive
from gazezoo.models._phase.assembly import Assembly
from gazezoo.models._phase.sites import sample_concentrations
from gazezoo.models._phase.variables import (
    Capacity,
    GazeParameters,
    Parameters,
    SharedStates,
    SharedTopics,
    WordParameters,
)
from gazezoo.models._sequences import Sequences


def _even(name: str, concentration: ArrayLike | None, *shape: int) -> Float[Array, "..."]:
    return dirichlet_site(name, jnp.full(shape, 1.0 if concentration is None else concentration) / shape[-1])


def _around(
    name: str, concentration: ArrayLike, log_base: Array, *rows: int, bias: ArrayLike = 0
) -> Float[Array, "..."]:
    shapes = jnp.maximum(jnp.exp(log_base) * concentration + bias, 1e-20)
    return dirichlet_site(name, jnp.broadcast_to(shapes, (*rows, log_base.shape[-1])))


def _gaze(model: Assembly, capacity: Capacity) -> GazeParameters:
    states, size, grid = model.states, capacity.states, (capacity.states, capacity.components)
    even = states.even_weights()
    log_weights = _even("state_weights", states.state_concentration, size) if even is None else even[:-1]
    rows = states.num_groups, model.num_phases, size + 1
    table = _around(
        "transitions", states.transition_concentration, log_weights, *rows, bias=states.bias(size)
    )
    return GazeParameters(
        SharedStates(with_no_rest(log_weights), jnp.zeros((size, 0)), capacity.components),
        with_no_rest(table),
        with_no_rest(_even("component_weights", states.component_concentration, *grid)),
        model.emissions.numpyro_prior(grid),
    )


def _words(model: Assembly, data: Sequences, size: int) -> WordParameters:
    topics, phases = model.topics, model.num_phases
    log_weights = _even("topic_weights", topics.topic_concentration, size)
    by_phase = jnp.tile(log_weights, (phases, 1))
    if topics.phase_topic_concentration is not None:
        by_phase = _around("phase_topic_weights", topics.phase_topic_concentration, log_weights, phases)
    table = by_phase[None]
    if (concentration := topics.context_topic_concentration) is not None:
        rows = topics.num_rows(data) - 1, phases
        table = jnp.concatenate([_around("context_topic_weights", concentration, by_phase, *rows), table])
    log_words = dirichlet_site(
        "word_probabilities", jnp.full((size, topics.vocabulary_size), topics.word_concentration)
    )
    return WordParameters(
        SharedTopics(with_no_rest(log_weights), with_no_rest(by_phase)), with_no_rest(table), log_words
    )


def sample_parameters(model: Assembly, data: Sequences, capacity: Capacity) -> Parameters:
    model = sample_concentrations(model)
    by_part = {name: part._sites(name) for name, part in model._parts.items()}
    parameters = Parameters(
        _gaze(model, capacity) if model.num_features else None,
        _words(model, data, capacity.topics) if model.has_words else None,
        model._learned(),
        by_part,
    )
    numpyro.factor("sequences", predictive.log_evidence(model, parameters, data, anchored=True))
    return parameters
