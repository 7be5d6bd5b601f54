"""The phase samplers beside dynamax, hmmlearn and tomotopy."""

from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from timing import Row, alternate, seconds
from workloads import (
    BATCH,
    MEANS,
    NUM_STATES,
    NUM_STEPS,
    TRANSITIONS,
    Chain,
    documents,
    narrations,
    simulate,
    whole_model,
)

from gazezoo.inference import BlockedGibbs, Start
from gazezoo.inference._kernels.samplers import default_kernel
from gazezoo.inference._kernels.state import FULL_SWEEPS
from gazezoo.models import Capacity, InfiniteHMM, PhaseHMM, Sequences
from gazezoo.models.messages import sample_path

KEY = jax.random.key(0)
SETTLING = 20


def settled(kernel, data, name, sweeps=SETTLING):
    """A chain past its first sweeps, and a note of how long it took to compile."""
    chain = Chain(kernel, data, KEY)
    first = seconds(chain)
    for _ in range(sweeps):
        chain()
    print(f"Compiling {name}: {first - seconds(chain):.1f} s", flush=True)
    return chain


def paths(while_timing=nullcontext):
    from dynamax.hidden_markov_model.inference import hmm_posterior_sample

    points = simulate()[0]
    evidence = jnp.asarray(-((points[..., None, :] - MEANS) ** 2).sum(-1) / 2, float)
    initial, transitions = jnp.full(NUM_STATES, 1 / NUM_STATES), jnp.asarray(TRANSITIONS, float)
    ours = partial(sample_path, KEY, jnp.log(initial), jnp.log(transitions), evidence)

    @jax.jit
    def theirs(key, *arrays):
        keys = jax.random.split(key, len(evidence))
        return jax.vmap(hmm_posterior_sample, (0, None, None, 0))(keys, *arrays)[1]

    # Draws from one posterior agree with each other equally often, whoever makes them.
    a, b = (np.asarray(theirs(key, initial, transitions, evidence)) for key in jax.random.split(KEY))
    assert abs(np.mean(np.asarray(ours()) == a) - np.mean(a == b)) < 0.005
    with while_timing():
        times = alternate(ours, partial(theirs, KEY, initial, transitions, evidence), repeats=25)
    return Row("All state paths of W", "dynamax", *times, 2.3)


def e_step(points):
    """hmmlearn has only float64."""
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(NUM_STATES, "full", implementation="scaling", init_params="")
    peer.n_features, peer.startprob_ = 2, np.full(NUM_STATES, 1 / NUM_STATES)
    peer.transmat_, peer.means_, peer.covars_ = TRANSITIONS, MEANS, np.tile(np.eye(2), (NUM_STATES, 1, 1))
    return lambda: peer._do_estep(points.reshape(-1, 2), [NUM_STEPS] * len(points))[1]


def early_and_late(chain, work, peer, theirs, target):
    """The rows of a sweep that makes every move, and of one in which the costly moves take turns."""
    count = max(2 * chain.period, BATCH)
    for when, goal in ("one of the first 200", 0), ("a later one", target):
        ours, other = alternate(partial(chain, count), theirs, repeats=5)
        yield Row(f"{work}, {when}", peer, ours / count, other, goal)
        chain.skip_to(FULL_SWEEPS)


def beside_hmmlearn():
    points = simulate()[0]
    data, theirs = Sequences.from_arrays(points), e_step(points)
    room = {"capacity": Capacity(states=NUM_STATES), "start": Start(states=NUM_STATES)}
    blocked = settled(BlockedGibbs(InfiniteHMM.for_data(data), **room), data, "the blocked sweep")
    ours, other = alternate(partial(blocked, BATCH), theirs, repeats=5)
    yield Row("A blocked-Gibbs sweep of W", "an hmmlearn E-step", ours / BATCH, other, 10)
    whole = settled(*whole_model(), "the default sweep")
    yield from early_and_late(whole, "The default sweep of W with words", "the same", theirs, 4)


def words(data):
    import tomotopy

    model = PhaseHMM.for_data(data)
    ours = settled(default_kernel(model)(model), data, "the words-only sweep", 200)
    peer = tomotopy.HDPModel(initial_k=28, seed=0)
    for document in documents(data):
        peer.add_doc([str(word) for word in document])
    peer.train(100, workers=1)
    assert peer.num_words == data.num_words
    ours.skip_to(0)
    work = f"The default sweep of {data.num_words:,} words, phases included"
    for row in early_and_late(ours, work, "tomotopy's HDP", lambda: peer.train(10, workers=1), 0.6):
        yield row._replace(theirs=row.theirs / 10)


def rows():
    yield paths()
    yield from beside_hmmlearn()
    if (data := narrations()) is not None:
        yield from words(data)
