"""The kit on NumPyro kernels: right ones pass, and planted errors do not."""

from collections import namedtuple
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import HMC, MCMC, NUTS, BarkerMH, Gibbs
from numpyro.infer.mcmc import MCMCKernel

from gazezoo import InputError
from gazezoo.inference import Beam, BlockedGibbs, RVMGibbs
from gazezoo.inference._rvm import gibbs as rvm_sweep
from gazezoo.inference.testing import geweke_test, invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, HDPTopics, InfiniteHMM, PhaseHMM, ProbitRVM, RVMData, gaussian_kernel

long, slow = pytest.mark.long, pytest.mark.slow
X, Y = np.linspace(-1, 1, 4), np.zeros(4)


def regression(x, y, shape=3.0):
    slope = numpyro.sample("slope", dist.Normal(0, 1))
    noise = numpyro.sample("noise", dist.Gamma(shape, 3.0))
    numpyro.sample("y", dist.Normal(slope * x, noise), obs=y)


def test_nuts_passes_and_is_left_as_it_was():
    kernel = NUTS(regression, step_size=0.2, max_tree_depth=4)
    before = dict(vars(kernel))
    invariance_test(kernel, like=(X, Y)).check("slope", "noise", "log density of y")
    assert vars(kernel) == before


def test_hmc_on_another_prior_is_caught():
    wrong = HMC(partial(regression, shape=4.0), step_size=0.2, trajectory_length=1.0)
    assert invariance_test(wrong, regression, {"x": X, "y": Y}).worst > LIMIT


@long
def test_a_kernel_that_has_run_and_keeps_its_density_from_init():
    kernel = BarkerMH(regression, step_size=0.5)
    MCMC(kernel, num_warmup=5, num_samples=5, progress_bar=False).run(jax.random.key(0), X, Y)
    invariance_test(kernel, regression, (X, Y)).check("slope", "noise")


@long
def test_data_that_are_not_an_argument_or_that_also_set_the_prior():
    def model(y):
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.full(3, 2.0)))
        mean = numpyro.sample("mean", dist.Normal(y.mean(), 1))
        numpyro.sample("y", dist.Normal(mean, 1), obs=y)
        numpyro.sample("kind", dist.Categorical(shares), obs=jnp.zeros(5, int))

    kernel = HMC(model, step_size=0.2, trajectory_length=1.0)
    invariance_test(kernel, like=Y).check("mean", "log density of kind")


def counts(y):
    numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(2.0, 1.0))), obs=y)


class Walk(MCMCKernel):
    """On the log of the rate. It reads the data itself, and keeps its state's density."""

    sample_field = "z"
    State = namedtuple("State", "z density key")

    def __init__(self, jacobian=True, forgets=False, obeys=True):
        self.jacobian, self.forgets, self.obeys = jacobian, forgets, obeys

    def density(self, rate, y):
        return (1 + self.jacobian + y.sum()) * jnp.log(rate) - (1 + len(y)) * rate

    def init(self, key, num_warmup, init_params, args, kwargs):
        z = init_params if init_params and self.obeys else {"rate": jnp.ones(())}
        return self.State(z, self.density(z["rate"], *args), key)

    def sample(self, state, args, kwargs):
        key, step, accept = jax.random.split(state.key, 3)
        rate = state.z["rate"] * jnp.exp(jax.random.normal(step) / 2)
        density = self.density(rate, *args)
        moves = jnp.log(jax.random.uniform(accept)) < density - state.density
        density = jnp.where(moves | self.forgets, density, state.density)
        return self.State({"rate": jnp.where(moves, rate, state.z["rate"])}, density, key)


def test_a_kernel_of_ones_own():
    def test(kernel):
        return invariance_test(
            kernel,
            counts,
            np.zeros(3, int),
            num_steps=6,
            statistics=lambda z, seen: {"gap": z["rate"] - seen["y"]},
        )

    test(Walk()).check("rate", "gap[2]")
    assert test(Walk(jacobian=False)).worst > LIMIT
    assert test(Walk(forgets=True)).worst > LIMIT  # It keeps a rejected density, so its first step is right.


def rvm_data():
    x = np.linspace(-1, 1, 4)[:, None]
    return RVMData.from_kernels([gaussian_kernel(x, x), np.eye(4)], np.array([0, 1, 2, 0]))


def test_rvm_gibbs():
    invariance_test(RVMGibbs(ProbitRVM(3)), like=rvm_data()).check("weights", "precisions", "kernel_weights")


@slow
def test_rvm_gibbs_that_stretches_too_far_is_caught(plant):
    right = rvm_sweep.draw_stretch
    plant(rvm_sweep, "draw_stretch", lambda *given: 1.1 * right(*given))
    assert invariance_test(RVMGibbs(ProbitRVM(3)), like=rvm_data()).worst > LIMIT


def study(model, finite, data, tilt=1.0):
    concentration = numpyro.sample("concentration", dist.LogNormal(0.5, 0.7))
    room = Capacity(states=3 if finite else 30)
    model.with_settings(transition_concentration=tilt * concentration)(data, capacity=room, finite=finite)


@pytest.mark.parametrize(
    ("sampler", "tilt"),
    [
        pytest.param(Beam, 1.0, marks=long),
        pytest.param(BlockedGibbs, 1.0, marks=slow),
        pytest.param(BlockedGibbs, 3.0, marks=slow),
    ],
)
def test_gibbs_of_our_kernel_with_nuts(sampler, tilt):
    model = InfiniteHMM.for_data(tiny_layout(1), component_scale=1.5, state_concentration=0.6, learn=())
    true = partial(study, model, sampler is BlockedGibbs)
    own = partial(true, tilt=tilt)
    blocks = Gibbs([(sampler(own), None), (NUTS(own, step_size=0.5, max_tree_depth=3), ["concentration"])])
    verdict = invariance_test(blocks, true, tiny_layout(1), num_chains=2000)
    if tilt == 1:
        verdict.check("concentration", "states", "centres")
    else:
        assert verdict.worst > LIMIT


class Twice(BlockedGibbs):
    def sample(self, state, args, kwargs):
        return jax.lax.fori_loop(0, 2, lambda _, state: BlockedGibbs.sample(self, state, args, kwargs), state)


class Flattening(BlockedGibbs):
    def sample(self, state, args, kwargs):
        state = super().sample(state, args, kwargs)
        words = jax.tree.map(lambda x: jax.nn.log_softmax(x / 2), state.chain.words)
        return state._replace(chain=replace(state.chain, words=words))


@pytest.mark.parametrize("sampler", [pytest.param(Twice, marks=long), Flattening])
def test_a_subclass_of_our_kernels_is_tested_through_its_own_sample(sampler):
    like = tiny_layout(0, 3)
    model = HDPTopics.for_data(like, word_concentration=0.5, learn=())
    verdict = invariance_test(
        sampler(model, capacity=Capacity(topics=3), held_sweeps=5), like=like, num_chains=1000
    )
    assert verdict.passed if sampler is Twice else verdict.worst > LIMIT, verdict


def with_a_factor(y):
    counts(y)
    numpyro.factor("penalty", -1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y: invariance_test(Walk(), like=y), "Give the kernel's NumPyro model"),
        (lambda y: invariance_test(Walk(), with_a_factor, y), "'penalty' is a factor"),
        (lambda y: invariance_test(Walk(), numpyro.handlers.scale(counts, 2.0), y), "'rate' is scaled"),
        (lambda y: invariance_test(Walk(obeys=False), counts, y), "must begin at the init_params"),
        (lambda y: invariance_test(Walk(), lambda y: counts(y + 1), y), "without wrap_model"),
        (lambda y: invariance_test(Walk(), counts, y, capacity=Capacity()), "Leave out capacity"),
        (lambda y: invariance_test(Walk(), simulate=print), "goes with a plain function"),
        (lambda y: geweke_test(Walk(), counts, y), "Use invariance_test"),
        (
            lambda y: invariance_test(
                Walk(), PhaseHMM.for_data(tiny_layout(), anchor_ends=True), tiny_layout()
            ),
            "with anchors",
        ),
    ],
)
def test_what_cannot_work_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(np.zeros(3, int))
