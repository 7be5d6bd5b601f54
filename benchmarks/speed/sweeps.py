"""The phase samplers beside dynamax, hmmlearn and tomotopy."""

from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from timing import Row, alternate, seconds
from workloads import (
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

from gazezoo.inference import SMS, BlockedGibbs, Start
from gazezoo.inference._kernels.sweep import STATE_MOVES, TOPIC_MOVES
from gazezoo.models import Capacity, InfiniteHMM, PhaseHMM, Sequences
from gazezoo.models.messages import sample_path

KEY = jax.random.key(0)
SETTLING = 20


def settled(kernel, data, name):
    """A chain past its first sweeps, and a note of how long it took to compile."""
    chain = Chain(kernel, data, KEY)
    first = seconds(chain)
    for _ in range(SETTLING):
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
    return Row("All state paths of W", "dynamax", *times, 2.5)


def e_step(points):
    """hmmlearn has only float64."""
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(NUM_STATES, "full", implementation="scaling", init_params="")
    peer.n_features, peer.startprob_ = 2, np.full(NUM_STATES, 1 / NUM_STATES)
    peer.transmat_, peer.means_, peer.covars_ = TRANSITIONS, MEANS, np.tile(np.eye(2), (NUM_STATES, 1, 1))
    return lambda: peer._do_estep(points.reshape(-1, 2), [NUM_STEPS] * len(points))[1]


def beside_hmmlearn(precision):
    points = simulate()[0]
    data = Sequences.from_arrays(points)
    room = {"capacity": Capacity(states=NUM_STATES), "start": Start(states=NUM_STATES)}
    blocked = settled(
        BlockedGibbs(InfiniteHMM.for_data(data, mean_precision=0.8), **room),
        data,
        f"the blocked sweep in {precision}",
    )
    whole = settled(*whole_model(), f"the SMS sweep in {precision}")
    of_blocked, of_whole, theirs = alternate(blocked, whole, e_step(points), repeats=5)
    yield Row(f"A blocked-Gibbs sweep of W, {precision}", "an hmmlearn E-step", of_blocked, theirs, 10)
    yield Row(f"An SMS sweep of W with words, {precision}", "the same", of_whole, theirs, 1)


def splits():
    plain = settled(*whole_model(), "the SMS sweep")
    for name, attempts in ("state_moves", STATE_MOVES), ("topic_moves", TOPIC_MOVES):
        more = settled(*whole_model(**{name: attempts}), f"the SMS sweep with {name}")
        times = alternate(
            *(lambda chain=chain: [chain() for _ in range(5)] for chain in (more, plain)), repeats=3
        )
        yield Row(f"An SMS sweep of W with {attempts} {name}", "one without", times[0] / 5, times[1] / 5, 0.5)


def words(data):
    import tomotopy

    ours, peer = (
        settled(
            SMS(PhaseHMM.for_data(data), topic_moves=0, concentration_steps=1), data, "the words-only sweep"
        ),
        tomotopy.HDPModel(initial_k=28, seed=0),
    )
    for document in documents(data):
        peer.add_doc([str(word) for word in document])
    peer.train(100, workers=1)
    assert peer.num_words == data.num_words
    times = alternate(lambda: [ours() for _ in range(10)], lambda: peer.train(10, workers=1))
    return Row(
        f"A sweep of {data.num_words:,} words, phases included",
        "tomotopy's HDP",
        times[0] / 10,
        times[1] / 10,
        0.5,
    )


def rows():
    yield paths()
    yield from beside_hmmlearn("float32")
    yield from splits()
    with jax.enable_x64():
        yield from beside_hmmlearn("float64")
    if (data := narrations()) is not None:
        yield words(data)
