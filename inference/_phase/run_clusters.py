"""A first guess at recurring phases or at topics: runs of steps or whole documents, in clusters."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models import Sequences
from gazezoo.models._numerics import add_at, logsumexp
from gazezoo.models._random import subkey, uniform

_RESTARTS, _ROUNDS, _DOCUMENT_ROUNDS, _PSEUDO_COUNT = 20, 60, 10, 0.5


def _mixture(
    key: PRNGKeyArray,
    owner: Int[Array, " events"],
    outcome: Int[Array, " events"],
    distribution: Int[Array, " outcomes"],
    sizes: tuple[int, int, int],
    restarts: int,
    rounds: int,
) -> Int[Array, " owners"]:
    """Each owner's cluster, by the best of several tries of EM."""
    num_owners, num_distributions, size = sizes

    def fit_to(shares: Float[Array, "owners clusters"]) -> Float[Array, "owners clusters"]:
        counts = add_at(jnp.zeros((len(distribution), size)), outcome, shares[owner]) + _PSEUDO_COUNT
        totals = add_at(jnp.zeros((num_distributions, size)), distribution, counts)
        return add_at(jnp.zeros_like(shares), owner, jnp.log(counts / totals[distribution])[outcome])

    def attempt(number: Array) -> tuple[Array, Array]:
        noise = jnp.log(uniform(subkey(key, number), (num_owners, size)))
        fit = lax.fori_loop(0, rounds, lambda _, fit: fit_to(jax.nn.softmax(fit)), noise)
        return logsumexp(fit).sum(), fit.argmax(-1)

    scores, clusters = lax.map(attempt, jnp.arange(restarts))
    best: Array = clusters[scores.argmax()]
    return best


def cluster_runs(
    key: PRNGKeyArray,
    data: Sequences,
    state: Int[Array, " gaze"],
    num_states: int,
    size: int,
    run_length: int,
) -> Int[Array, " steps"]:
    """Fit a mixture to each run's state transitions and words by EM, and keep the best of many tries.

    A chain that has merged two phases and doubled a third stays that way. Tries are cheap here.
    """
    run = jnp.cumsum(data._timeline.position % run_length == 0) - 1
    num_runs = data.num_steps // run_length + data.num_sequences
    # Every event is one outcome of one distribution: a row of transitions, or last of all the words.
    transitions = data._gaze_timeline.source_row(state) * num_states + state
    rows = jnp.arange((num_states + 1) * num_states) // num_states
    outcome = jnp.concatenate([transitions, len(rows) + data.words])
    owner = run[jnp.concatenate([data.gaze_step, data.phrase_step[data.word_phrase]])]
    distribution = jnp.concatenate([rows, jnp.full(data.vocabulary_size, num_states + 1)])
    sizes = num_runs, num_states + 2, size
    return _mixture(key, owner, outcome, distribution, sizes, _RESTARTS, _ROUNDS)[run]


def cluster_documents(key: PRNGKeyArray, data: Sequences, size: int) -> Int[Array, " phrases"]:
    """Each phrase gets the cluster of its sequence's words. One short try does, since topics can split."""
    sequence = data._timeline.sequence[data.phrase_step]
    distribution, sizes = jnp.zeros(data.vocabulary_size, int), (data.num_sequences, 1, size)
    clusters = _mixture(key, sequence[data.word_phrase], data.words, distribution, sizes, 1, _DOCUMENT_ROUNDS)
    return clusters[sequence].astype(jnp.int32)
