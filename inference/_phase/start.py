"""Where a chain begins."""

from dataclasses import astuple, dataclass, fields, replace

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.inference._phase.run_clusters import cluster_documents, cluster_runs
from gazezoo.models import Capacity, ChainState, SequenceModel, Sequences
from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._errors import InputError
from gazezoo.models._linalg import total
from gazezoo.models._numerics import add_at, count
from gazezoo.models._phase.emissions import rows, starting_centres
from gazezoo.models._phase.states import FIXED_COMPONENTS
from gazezoo.models._phase.variables import Labels, SharedStates, SharedTopics
from gazezoo.models._random import subkey, uniform, uniform_at

_KMEANS_ROUNDS = 20


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the labels are set before the first sweep.

    Attributes:
        states: How many states there are at first. For a `DPMixture`, how many clusters.
        components: How many components each has, assigned at random. A model without mixtures has 1.
        topics: How many topics there are. A kernel that splits topics and is given no `Start` at all
            begins from 12, and for `HDPTopics` by "sequences".
        states_by: "kmeans" or "random".
        phases_by: "stretches" cuts each sequence into equal parts, one for each phase in order.
            For phases that recur, "clusters" groups runs of steps by their words and state
            transitions, and "random" gives each run a random phase.
        run_length: The steps in such a run. Keep it well below the length of a phase.
        topics_by: "random" gives each phrase a random topic. "sequences" clusters whole sequences by their
            words, and gives each cluster a topic.
    """

    states: int = 10
    components: int = 1
    topics: int = 28
    states_by: str = "kmeans"
    phases_by: str = "stretches"
    run_length: int = 10
    topics_by: str = "random"

    def __post_init__(self) -> None:
        for name in ("states", "components", "topics", "run_length"):
            require_count(f"The start's {name}", getattr(self, name))
        require_choice("states_by", self.states_by, ("kmeans", "random"))
        require_choice("phases_by", self.phases_by, ("stretches", "clusters", "random"))
        require_choice("topics_by", self.topics_by, ("random", "sequences"))

    def _room(self, model: SequenceModel, capacity: Capacity | None = None) -> Capacity:
        """The given capacity. By default the model's, plus what the start has beyond the usual one."""
        if capacity is not None:
            return model._sized(capacity)
        usual = Start(components=10)._sizes(None)
        sizes = zip(
            fields(Capacity), astuple(model._default_capacity), self._sizes(model), usual, strict=True
        )
        spare = {axis.name: (room, size + room - typical) for axis, room, size, typical in sizes}
        # Topics follow their start downwards too, because each slot costs a whole vocabulary.
        return model._sized(Capacity(**{k: v[1] if k == "topics" else max(v) for k, v in spare.items()}))

    def _sizes(self, model: SequenceModel | None) -> tuple[int, int, int]:
        """How many states, components in each, and topics."""
        if model is not None and model.states.state_concentration is None:
            return 1, self.states * self.components, self.topics
        single = model is not None and model.states.component_concentration is None
        if model is not None and model.states.num_states is not None:
            return model.states.num_states, 1 if single else FIXED_COMPONENTS, self.topics
        return self.states, 1 if single else self.components, self.topics


def _below(uniform_draw: Float[Array, " n"], size: int) -> Int[Array, " n"]:
    return jnp.minimum(uniform_draw * size, size - 1).astype(jnp.int32)


def _kmeans(key: PRNGKeyArray, points: Float[Array, "n coordinates"], size: int) -> Int[Array, " n"]:
    """Lloyd's rounds from k-means++ seeds (Arthur and Vassilvitskii 2007). NaN counts as the mean."""
    points = jnp.where(jnp.isnan(points), jnp.nan_to_num(jnp.nanmean(points, 0)), points)

    def add_seed(nearest: Array, uniform_draw: Array) -> tuple[Array, Array]:
        running = jnp.cumsum(jnp.where(jnp.isinf(nearest), 1, nearest))
        seed = points[jnp.minimum(jnp.searchsorted(running, uniform_draw * running[-1]), len(points) - 1)]
        return jnp.minimum(nearest, total((points - seed) ** 2)), seed

    def assign(means: Array) -> Array:
        return total((points[:, None] - means) ** 2).argmin(-1).astype(jnp.int32)

    def refine(_: int, means: Array) -> Array:
        cluster = assign(means)
        sizes = count((size,), cluster)[:, None]
        sums = add_at(jnp.zeros_like(means), cluster, points)
        return jnp.where(sizes > 0, sums / jnp.maximum(sizes, 1), means)

    _, seeds = lax.scan(add_seed, jnp.full(len(points), jnp.inf, float), uniform(key, (size,)))
    return assign(lax.fori_loop(0, _KMEANS_ROUNDS, refine, seeds))


def _phases(
    key: PRNGKeyArray, model: SequenceModel, data: Sequences, start: Start, state: Int[Array, " gaze"]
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
    key: PRNGKeyArray, model: SequenceModel, data: Sequences, start: Start, capacity: Capacity, finite: bool
) -> ChainState:
    """Labels as `start` asks, even weights, and each state's centre among its points."""
    model._check(data, whole=True)
    if model.states.num_states is not None:
        start = replace(start, states=model.states.num_states, components=start._sizes(model)[1])
    present = bool(model.num_features), bool(model.num_features), model.has_words
    for axis, size, room, matters in zip(
        fields(Capacity), start._sizes(model), astuple(capacity), present, strict=True
    ):
        if matters and size > room:
            raise InputError(
                f"A start with {size} {axis.name} does not fit a capacity of {room}. "
                f"Lower the Start or raise Capacity({axis.name}=...)."
            )
    state = component = topic = jnp.zeros(0, jnp.int32)
    gaze = words = None
    if model.num_features:
        family, uniform_draw = model.emissions, data._gaze_timeline.uniform
        points = rows(family, data).astype(float)
        if start.states_by == "kmeans":
            state = _kmeans(subkey(key, "state"), family._coordinates(points), start.states)
        else:
            state = _below(uniform_draw(subkey(key, "state")), start.states)
        component = _below(
            uniform_draw(subkey(key, "component")), min(start.components, start._sizes(model)[1])
        )
        if model.states.state_concentration is None:
            state, component = jnp.zeros_like(state), state * start.components + component
        centres = starting_centres(subkey(key, "centres"), family, data, state, capacity.states)
        closed = finite or model.states.even_weights() is not None
        gaze = SharedStates(
            _even_weights(count((capacity.states,), state), closed), centres, capacity.components
        )
    if model.has_words:
        if start.topics_by == "sequences":
            topic = cluster_documents(subkey(key, "topic"), data, start.topics)
        else:
            topic = _below(data._phrase_uniform(subkey(key, "topic")), start.topics)
        log_weights = _even_weights(count((capacity.topics,), topic), finite)
        words = SharedTopics(log_weights, jnp.tile(log_weights, (model.num_phases, 1)))
    labels = Labels(_phases(subkey(key, "phase"), model, data, start, state), state, component, topic)
    learned = {name: jnp.asarray(x, float) for name, x in model._learned().items()}
    return ChainState(labels, gaze, words, learned, finite)
