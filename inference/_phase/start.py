"""Where a chain begins."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.inference._phase.run_clusters import cluster_runs
from gazezoo.models import Capacity, ChainState, PhaseHMM, Sequences
from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._errors import InputError
from gazezoo.models._numerics import count
from gazezoo.models._phase.emissions import Emissions
from gazezoo.models._phase.variables import Labels, SharedStates, SharedTopics
from gazezoo.models._random import subkey, uniform, uniform_at

_KMEANS_ROUNDS = 20
_SPARE_SLOTS = 8


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the labels are set before the first sweep.

    Attributes:
        states: How many states there are at first.
        components: How many components each has, assigned at random.
        topics: How many topics there are, assigned at random. The fitted number depends on it.
        states_by: "kmeans" or "random".
        phases_by: "stretches" cuts each sequence into equal parts, one for each phase in order.
            For phases that recur, "clusters" groups runs of steps by their words and state
            transitions, and "random" gives each run a random phase.
        run_length: The steps in such a run. Keep it well below the length of a phase.
    """

    states: int = 10
    components: int = 1
    topics: int = 28
    states_by: str = "kmeans"
    phases_by: str = "stretches"
    run_length: int = 10

    def __post_init__(self) -> None:
        for name in ("states", "components", "topics", "run_length"):
            require_count(f"The start's {name}", getattr(self, name))
        require_choice("states_by", self.states_by, ("kmeans", "random"))
        require_choice("phases_by", self.phases_by, ("stretches", "clusters", "random"))

    def _room(self, capacity: Capacity | None) -> Capacity:
        """The given capacity, or by default one with slots to spare."""
        if capacity is None:
            sizes = (max(16, size + _SPARE_SLOTS - 2) for size in (self.states, self.components))
            return Capacity(states=next(sizes), components=next(sizes), topics=self.topics + _SPARE_SLOTS)
        return capacity


def _below(chance: Float[Array, " n"], size: int) -> Int[Array, " n"]:
    return jnp.minimum(chance * size, size - 1).astype(jnp.int32)


def _kmeans(
    key: PRNGKeyArray, emissions: Emissions, points: Float[Array, "n features"], size: int
) -> Int[Array, " n"]:
    """Lloyd's rounds from k-means++ seeds (Arthur and Vassilvitskii 2007)."""

    def add_seed(nearest: Array, chance: Array) -> tuple[Array, Array]:
        running = jnp.cumsum(jnp.where(jnp.isinf(nearest), 1, nearest))
        seed = points[jnp.minimum(jnp.searchsorted(running, chance * running[-1]), len(points) - 1)]
        return jnp.minimum(nearest, emissions.distance(points, seed)), seed

    def assign(means: Array) -> Array:
        return emissions.distance(points[:, None], means).argmin(-1).astype(jnp.int32)

    def refine(_: int, means: Array) -> Array:
        cluster = assign(means)
        sizes = count((size,), cluster)[:, None]
        return jnp.where(sizes > 0, jax.ops.segment_sum(points, cluster, size) / jnp.maximum(sizes, 1), means)

    _, seeds = lax.scan(add_seed, jnp.full(len(points), jnp.inf, float), uniform(key, (size,)))
    return assign(lax.fori_loop(0, _KMEANS_ROUNDS, refine, seeds))


def _phases(
    key: PRNGKeyArray, model: PhaseHMM, data: Sequences, start: Start, state: Int[Array, " gaze"]
) -> Int[Array, " steps"]:
    steps, size = data._timeline, model.num_phases
    if start.phases_by == "stretches":
        phase = steps.position * size // data.lengths[steps.sequence]
    elif start.phases_by == "clusters":
        phase = cluster_runs(key, data, state, start.states, size, start.run_length)
    else:
        phase = _below(uniform_at(key, steps.sequence, steps.position // start.run_length), size)
    anchors = model.phases.log_anchors(data)
    favoured = jnp.take_along_axis(anchors, phase[:, None], 1)[:, 0] == 0
    return jnp.where(favoured, phase, anchors.argmax(-1)).astype(jnp.int32)


def _even_weights(sizes: Int[Array, " k"], finite: bool) -> Float[Array, " k+1"]:
    held = jnp.append((sizes > 0) | finite, not finite)
    return jnp.where(held, -jnp.log(held.sum().astype(float)), -jnp.inf)


def initial_state(
    key: PRNGKeyArray, model: PhaseHMM, data: Sequences, start: Start, capacity: Capacity, finite: bool
) -> ChainState:
    """Labels as `start` asks, even weights, and each state's centre among its points."""
    model._check(data)
    for name, modelled, present in (
        ("gaze", model.num_features, data._gaze_timeline.size),
        ("words", model.has_words, data.num_words),
    ):
        if modelled and not present:
            raise InputError(f"The model has {name}, and these data have none. Use PhaseHMM.for_data(data).")
    for axis in ("states", "components") * bool(model.num_features) + ("topics",) * model.has_words:
        if getattr(start, axis) > getattr(capacity, axis):
            raise InputError(
                f"A start with {getattr(start, axis)} {axis} does not fit a capacity of "
                f"{getattr(capacity, axis)}. Lower Start({axis}=...) or raise Capacity({axis}=...)."
            )
    state = component = topic = jnp.zeros(0, jnp.int32)
    gaze = words = None
    if model.num_features:
        points = data.gaze.astype(float)
        if start.states_by == "kmeans":
            state = _kmeans(subkey(key, "state"), model.emissions, points, start.states)
        else:
            state = _below(data._gaze_timeline.uniform(subkey(key, "state")), start.states)
        component = _below(data._gaze_timeline.uniform(subkey(key, "component")), start.components)
        centres = model.emissions.starting_centre(model.emissions.statistics(points, state, capacity.states))
        gaze = SharedStates(
            _even_weights(count((capacity.states,), state), finite), centres, capacity.components
        )
    if model.has_words:
        topic = _below(data._phrase_uniform(subkey(key, "topic")), start.topics)
        log_weights = _even_weights(count((capacity.topics,), topic), finite)
        words = SharedTopics(log_weights, jnp.tile(log_weights, (model.num_phases, 1)))
    labels = Labels(_phases(subkey(key, "phase"), model, data, start, state), state, component, topic)
    learned = {name: jnp.asarray(x, float) for name, x in model._learned().items()}
    return ChainState(labels, gaze, words, learned, finite)
