"""Continuing one sequence: its last phase and state from the filter, and then the model's own steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo._fit import storage
from gazezoo._fit.newcomers import with_pooled_group
from gazezoo._fit.result import FitResult
from gazezoo.models import Observed, Parameters, SequenceModel, Sequences, Stream
from gazezoo.models.toolkit.checks import require_choice, require_count
from gazezoo.models._base.compile import compiled
from gazezoo.models import InputError
from gazezoo.models._base.frames import Names, matched_arrays
from gazezoo.models._part import Values
from gazezoo.models._phase import emissions, predictive
from gazezoo.models._variables import GazeParameters, Labels

# As good as impossible, and finite, so that gradients stay so.
_RULED_OUT = -1e4


def _last_step(
    model: SequenceModel, parameters: Parameters, history: Sequences
) -> Float[Array, "nodes states"]:
    """The log probability of the last node and state. Given the node, the state's is a gradient."""
    chain, gaze = model._chain(parameters, history, ends=False), parameters.gaze
    of_phases, of_states = predictive._evidence(model, parameters, history)[:2]
    of_nodes, group = chain.by_node(of_phases), model.states.group(history)
    if gaze is not None:
        by_node = chain.by_node(gaze.log_transitions, 1)
        parameters = replace(parameters, gaze=replace(gaze, log_transitions=by_node))
    chain = chain._replace(phase_of_node=None)

    def ending_in(is_last: Array) -> Array:
        def total(of_states: Array | None) -> tuple[Array, Array]:
            held = of_nodes.at[-1].add(jnp.where(is_last, 0, _RULED_OUT))
            steps = predictive.log_proposal_fit(chain, parameters, history, group, held, of_states)
            return steps.sum(), steps[-1]

        marginals, log_weight = jax.grad(total, has_aux=True)(of_states)
        of_last = jnp.ones(1) if marginals is None else marginals[-1].clip(min=0)
        return jnp.asarray(log_weight + jnp.log(of_last))

    joint: Array = lax.map(ending_in, jnp.eye(of_nodes.shape[1], dtype=bool))
    return joint


def _later_gaze(
    key: PRNGKeyArray,
    model: SequenceModel,
    gaze: GazeParameters,
    whole: Sequences,
    last: Int[Array, ""],
    phase: Int[Array, " steps"],
) -> Float[Array, "steps features"]:
    transitions = gaze.log_transitions[model.states.group(whole)[0], :, 1:, :-1]
    known, (of_labels, of_points) = len(whole.gaze) - len(phase), jax.random.split(key)

    def advance(state: Array, here: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        keys, phase = here
        state = jax.random.categorical(keys[0], transitions[phase, state])
        return state, (state, jax.random.categorical(keys[1], gaze.log_component_weights[state, :-1]))

    future = lax.scan(advance, last, (jax.random.split(of_labels, (len(phase), 2)), phase))[1]
    state, component = (jnp.pad(slots, (known, 0)) for slots in future)
    labels, keep = Labels(state[:0], state, component, state[:0]), jnp.arange(len(state)) < known
    return emissions.draw_points(of_points, model.emissions, gaze.components, labels, whole, keep)[known:]


def _later_column(
    key: PRNGKeyArray, stream: Stream, values: Values, whole: Sequences, phase: Int[Array, " steps"]
) -> Float[Array, "steps features"]:
    known = whole.num_steps - len(phase)
    phase = jnp.pad(phase, (known, 0))
    if not isinstance(stream, Observed):
        return jnp.asarray(stream.simulate(key, values, phase, whole), float).reshape(len(phase), -1)[known:]
    components = jax.tree.map(lambda x: x[:, None], stream._components(values))
    labels, keep = Labels(phase, phase, 0 * phase, phase), jnp.arange(len(phase)) < known
    as_gaze = stream._as_gaze(whole)[0]
    return emissions.draw_points(key, stream.family, components, labels, as_gaze, keep)[known:]


@compiled("of", "num_paths")
def _paths(
    key: PRNGKeyArray,
    model: SequenceModel,
    parameters: Parameters,
    history: Sequences,
    whole: Sequences,
    of: str,
    num_paths: int,
) -> Float[Array, "paths steps features"]:
    model, steps = model._with_learned(parameters.concentrations), whole.num_steps - history.num_steps
    joint, chain = _last_step(model, parameters, history), model._chain(parameters, whole, ends=False)
    regimes = None if chain.regime is None else chain.regime[-steps:]

    def advance(node: Array, here: tuple[Array, Array | None]) -> tuple[Array, Array]:
        node = jax.random.categorical(here[0], chain.into(here[1])[node + 1])
        return node, node

    def path(key: PRNGKeyArray) -> Array:
        first, later, points = jax.random.split(key, 3)
        node, state = jnp.divmod(jax.random.categorical(first, joint.ravel()), joint.shape[1])
        phase = chain._phases(lax.scan(advance, node, (jax.random.split(later, steps), regimes))[1])
        if of in model.streams:
            return _later_column(points, model.streams[of], parameters.parts[of], whole, phase)
        assert parameters.gaze is not None
        return _later_gaze(points, model, parameters.gaze, whole, state, phase)

    return jax.vmap(path)(jax.random.split(key, num_paths))


def _extended(
    history: Sequences, steps: int, covariates: Mapping[str, Any], names: Mapping[str, Names]
) -> Sequences:
    """The history, and then steps whose gaze is yet to be drawn."""
    columns = {}
    for name in covariates:
        require_choice("column of the history:", name, history.columns)
    for name, past in history.columns.items():
        given = covariates.get(name, np.full((steps, past.shape[1]), np.nan))
        (future,), _ = matched_arrays([given], names.get(name, ()))
        if future.shape[:1] != (steps,) or future.size != steps * past.shape[1]:
            raise InputError(f"The covariate {name} needs an array of shape {steps, past.shape[1]}.")
        columns[name] = jnp.concatenate([past, jnp.asarray(future.reshape(steps, -1), past.dtype)])
    longer = {"lengths": np.array([history.num_steps + steps])}
    if len(history.gaze):
        longer["gaze"] = np.pad(history.gaze, [(0, steps), (0, 0)])
        longer["gaze_step"] = np.append(history.gaze_step, history.num_steps + np.arange(steps))
    return replace(storage.unpack_arrays(storage.pack_arrays(history) | longer), columns=columns)


def _target(model: SequenceModel, of: str | None) -> str:
    """By default the gaze, or else the first stream."""
    offered = [*["gaze"] * bool(model.num_features), *model.streams]
    if not offered:
        raise InputError("A forecast is of the gaze or of a stream, and this model has only words.")
    require_choice("thing to forecast:", of := of or offered[0], offered)
    stream = model.streams.get(of)
    if stream and not isinstance(stream, Observed) and type(stream).simulate is not Stream.simulate:
        raise InputError(
            f"{type(stream).__name__} has its own simulate method, which cannot continue from a history. "
            'For a forecast, write its distribution method, or use Observed("autoregressive").'
        )
    return of


def forecast(
    fit: FitResult,
    given: Any,
    steps: int,
    of: str | None,
    num_draws: int,
    covariates: Mapping[str, Any],
    seed: int,
) -> Float[np.ndarray, "draws steps features"]:
    model, key = fit.model, jax.random.key(require_count("seed", seed, 0), impl="threefry2x32")
    steps, num_draws = require_count("steps", steps), require_count("num_draws", num_draws)
    of, history = _target(model, of), fit._prepared(given)
    if history.num_sequences > 1 or (model.num_features and not len(history.gaze)):
        raise InputError(
            "A forecast continues one sequence with at least one point, such as an array of "
            f"(steps, features). This history is {history!r}."
        )
    if observed := sorted(covariates.keys() & model.streams.keys()):
        raise InputError(f"{observed[0]} is a stream and no covariate, so its future cannot be given.")
    whole = _extended(history, steps, covariates, history.feature_names | fit.data.feature_names)
    own = model.emissions.inputs().columns if of == "gaze" else model.streams[of].covariates
    for name in (*model.phases.covariates, *own):
        if np.isnan(np.asarray(whole.columns[name])[-steps:]).any():
            raise InputError(
                f"The model needs {name} at each future step. Give covariates={{{name!r}: ...}}."
            )
    draws = fit._run.draws[fit.summary["best_chain"] - 1]
    each, paths = -(-num_draws // len(draws)), []
    for number, draw in enumerate(draws[-num_draws:]):
        parameters, past = with_pooled_group(model, draw.parameters, history, draw, fit.data)
        paths.append(_paths(jax.random.fold_in(key, number), model, parameters, past, whole, of, each))
    drawn = np.stack(paths, 1).reshape(-1, *paths[0].shape[1:])[:num_draws]
    return drawn + np.array(fit.data.origin) if of == "gaze" and fit.data.origin else drawn
