"""Effective draws a second of blocked Gibbs, beside NUTS on the same posterior with its labels summed out."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import NUTS, init_to_value
from timing import Row

from gazezoo.inference import BlockedGibbs, Start, draw_parameters
from gazezoo.models import Capacity, Sequences, StickyHMM

STATES, WARMUP, DRAWS, SEQUENCES = 3, 300, 1000, 10
SIZE = Capacity(states=STATES)


def simulate(length):
    """Sticky states whose means are three standard deviations apart."""
    rng, shape = np.random.default_rng(0), (SEQUENCES, length)
    jumps = np.where(rng.random(shape) < 0.85, 0, rng.integers(STATES, size=shape))
    return Sequences.from_arrays(3.0 * (jumps.cumsum(1) % STATES)[..., None] + rng.normal(size=(*shape, 1)))


def timed_draws(step, state):
    """The draws of one compiled loop and its seconds. Neither compilation nor the warm-up counts."""
    run = jax.jit(lambda state: jax.lax.scan(step, state, length=100))
    for _ in range(WARMUP // 100):
        state, _ = jax.block_until_ready(run(state))
    began, draws = time.perf_counter(), []
    for _ in range(DRAWS // 100):
        state, some = jax.block_until_ready(run(state))
        draws.append(some)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *draws), time.perf_counter() - began


def by_gibbs(model, data):
    kernel = BlockedGibbs(model, capacity=SIZE, start=Start(states=STATES))

    def step(state, _):
        state = kernel.sample(state, (data,), {})
        key = jax.random.fold_in(jax.random.key(1), state.sweep)
        return state, draw_parameters(key, model, state.chain, data)

    return timed_draws(step, kernel.init(jax.random.key(0), WARMUP, None, (data,), {}))


def by_nuts(model, data):
    """NUTS starts from the true means. From equal ones it can stay where states differ only in variance."""
    apart = init_to_value(values={"means": 3.0 * jnp.arange(STATES).reshape(STATES, 1, 1)})
    kernel, given = NUTS(model.summed_out, init_strategy=apart), (data, SIZE)
    first = kernel.init(jax.random.key(0), WARMUP, None, given, {})

    def step(state, _):
        state = kernel.sample(state, given, {})
        return state, state.z

    draws, spent = timed_draws(step, first)
    sites = jax.vmap(kernel.postprocess_fn(given, {}))(draws)
    return jax.vmap(lambda draw: handlers.substitute(model.summed_out, draw)(*given))(sites), spent


def summarise(parameters):
    """Each state's mean and its chance of staying, with the states in the order of their means."""
    means = np.asarray(parameters.gaze.components.mean).reshape(DRAWS, STATES)
    stay = np.exp(np.diagonal(parameters.gaze.log_transitions[:, 0, 0, 1:], axis1=1, axis2=2))
    draws = np.hstack([np.take_along_axis(x, means.argsort(1), 1) for x in (means, stay)]).astype(float)
    return draws.mean(0), draws.var(0), effective_sample_size(draws[None])


def rows():
    for length in (100, 1000):
        data = simulate(length)
        model, found, costs = StickyHMM.for_data(data, learn=()), [], []
        for sample in (by_gibbs, by_nuts):
            parameters, spent = sample(model, data)
            found.append(summarise(parameters))
            costs.append(spent / found[-1][2].min())
        means, variances, sizes = map(np.array, zip(*found, strict=True))
        assert (abs(means[0] - means[1]) < 4.5 * np.sqrt((variances / sizes).sum(0))).all(), means
        yield Row(f"An effective draw of a sticky HMM on {data.num_steps:,} steps", "NUTS", *costs, 1)
