"""`RVMGibbs` on a larger model, and beside NUTS in NumPyro's `Gibbs`."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, Gibbs
from numpyro.infer.gibbs import conditioned
from scipy import special, stats

from gazezoo.inference import RVMGibbs
from gazezoo.inference._rvm import mcmc_kernel
from gazezoo.inference._rvm.gibbs import fresh_auxiliaries
from gazezoo.models import InputError, ProbitRVM, RVMData, gaussian_kernel
from gazezoo.models._rvm.probit import label_moments

pytestmark = pytest.mark.xdist_group("rvm mcmc")
long = pytest.mark.long
X, LABELS = np.linspace(-2, 2, 6)[:, None], np.array([0, 0, 1, 1, 1, 0])


def test_fresh_auxiliaries_have_the_mean_that_quadrature_gives():
    """Within 4.5 standard errors in float32, also for a row misclassified by 40. Winners 0.03 off fail."""
    scores, labels = (
        np.array([[0, 0, 0, 0], [2, -1, 0.5, 1], [-20, 20, 19, 0], [9, 0, 0, 1.0]]),
        np.array([0, 1, 0, 0]),
    )

    @jax.jit
    def draws(key):
        many = RVMData(None, np.tile(labels, 20_000), np.ones(80_000, bool))
        return fresh_auxiliaries(key, jnp.tile(scores, (20_000, 1)), many), label_moments(
            jnp.array(scores), labels
        )[1]

    found, expected = (np.asarray(values, float) for values in draws(jax.random.key(0)))
    found = found.reshape(-1, 4, 4)
    assert (found[:, np.arange(4), labels] == found.max(2)).all()
    errors = [
        np.abs((found.mean(0) + off * np.eye(4)[labels] - expected) / stats.sem(found)).max()
        for off in (0, 0.03)
    ]
    assert errors[0] < 4.5 < errors[1]


def larger_model(x, labels):
    scale = numpyro.sample("scale", dist.LogNormal(0.0, 1.5))
    rate = numpyro.sample("rate", dist.LogNormal(1.0, 1.0))
    ProbitRVM(2, 3.0, rate)(RVMData.from_kernels(gaussian_kernel(x, x, scale), labels))


def moments(scale, rate, precisions, weights):
    grams = np.exp(-scale[:, None, None] * (X - X.T) ** 2)
    margins = np.einsum("dnm,dm->dn", grams, weights @ [-1, 1]) * (2 * LABELS - 1) / 2**0.5
    fit = special.ndtr(margins)
    found = np.log(scale), np.log(scale) ** 2, np.log(rate), np.log(precisions).mean(1), fit.mean(1)
    return np.column_stack([*found, fit.prod(1)])


def errors_beside_nuts(num_samples=12_000):
    """The sampler's means against the prior's, weighted by the likelihood in NumPy, in standard errors."""
    rng, count = np.random.default_rng(0), 200_000
    scale, rate = rng.lognormal(0, 1.5, count), rng.lognormal(1, 1, count)
    precisions = rng.gamma(3, 1 / rate[:, None], (count, 6))
    prior = moments(scale, rate, precisions, rng.normal(size=(count, 6, 2)) / np.sqrt(precisions)[..., None])
    shares = prior[:, -1] / prior[:, -1].sum()
    exact = shares @ prior
    exact_variance = shares**2 @ (prior - exact) ** 2

    blocks = [(RVMGibbs(larger_model), ["weights", "precisions"]), (NUTS(larger_model), None)]
    mcmc = MCMC(Gibbs(blocks), num_warmup=500, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(0), X, LABELS)
    found = moments(**{name: np.asarray(values, float) for name, values in mcmc.get_samples().items()})
    variance = found.var(0) / effective_sample_size(found[None])
    return np.abs(found.mean(0) - exact) / np.sqrt(variance + exact_variance)


@long
def test_beside_nuts_the_posterior_of_a_scale_and_a_hyperparameter_is_the_known_one(plant):
    """Six means within 4 standard errors. The planted error is a sweep that ignores the sampled rate."""
    assert errors_beside_nuts().max() < 4
    sweep = mcmc_kernel.sweep
    plant(mcmc_kernel, "sweep", lambda _, *rest: sweep(ProbitRVM(2, 3.0, np.e), *rest))
    assert errors_beside_nuts().max() > 5


def changes_in_one_sweep(count=20_000):
    """From exact draws of the larger model, whose auxiliaries are out of date, in standard errors."""
    kernel = RVMGibbs(larger_model).wrap_model(conditioned)

    def change(noise, key):
        scale, rate = jnp.exp(1.5 * noise["scale"]), jnp.exp(1 + noise["rate"])
        precisions, gram = noise["precisions"] / rate, gaussian_kernel(X, X, scale)
        old = {"precisions": precisions, "weights": noise["weights"] / jnp.sqrt(precisions)[:, None]}
        labels = (gram @ old["weights"] + noise["labels"]).argmax(1)
        given = (X, labels), {"_gibbs_sites": {"scale": scale, "rate": rate}}
        new = kernel.sample(kernel.init(key, 0, old, *given), *given).z

        def summary(sites):
            margins = (2 * labels - 1) * (gram @ sites["weights"] @ jnp.array([-1, 1]))
            sizes = jnp.log(sites["precisions"]), jnp.log1p(sites["weights"] ** 2)
            return jnp.array([values.mean() for values in (jnp.tanh(margins), *sizes)])

        return summary(new) - summary(old)

    rng = np.random.default_rng(0)
    shapes = {"scale": (), "rate": (), "weights": (6, 2), "labels": (6, 2)}
    noise = {name: rng.normal(size=(count, *shape)) for name, shape in shapes.items()}
    noise["precisions"] = rng.gamma(3, size=(count, 6))
    found = np.asarray(jax.jit(jax.vmap(change))(noise, jax.random.split(jax.random.key(0), count)), float)
    assert (found.std(0) > 0.05).all(), "the sweep moves"
    return np.abs(found.mean(0)) / stats.sem(found)


def test_a_sweep_keeps_the_larger_model_whatever_the_other_blocks_did():
    assert changes_in_one_sweep().max() < 4


@long
def test_a_sweep_that_trusts_its_old_auxiliaries_is_caught(plant):
    plant(mcmc_kernel, "with_fresh_auxiliaries", lambda key, target, state: state)
    assert changes_in_one_sweep().max() > 5


GRAMS = np.array([gaussian_kernel(X, X), np.eye(6)])


@long
@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
def test_chains_of_blocks_run_under_vmap_and_resume():
    model = ProbitRVM(2)
    blocks = [(RVMGibbs(model), ["weights", "precisions"]), (NUTS(model), ["kernel_weights"])]
    mcmc = MCMC(
        Gibbs(blocks), num_warmup=10, num_samples=10, num_chains=2, chain_method=jax.vmap, progress_bar=False
    )
    data = RVMData.from_kernels(GRAMS, LABELS)
    mcmc.run(jax.random.key(0), data)
    mcmc.post_warmup_state = mcmc.last_state
    mcmc.run(mcmc.last_state.rng_key, data)
    assert mcmc.last_state.block_states[0].i.tolist() == [30, 30]
    assert len(np.unique(mcmc.get_samples()["weights"][:, 0, 0])) == 20


def sweeps(model, grams):
    kernel, arguments = RVMGibbs(model), (RVMData.from_kernels(grams, LABELS),)

    def run(key):
        state = kernel.init(key, 0, None, arguments, {})
        return jax.lax.fori_loop(0, 3, lambda _, state: kernel.sample(state, arguments, {}), state).z

    return run


@long
def test_handlers_rename_sites_and_hold_them_fixed():
    fixed = handlers.condition(ProbitRVM(2), {"kernel_weights": np.array([0.3, 0.7])})
    found = jax.jit(sweeps(handlers.scope(fixed, "rvm"), GRAMS))(jax.random.key(0))
    expected = jax.jit(sweeps(ProbitRVM(2), 0.3 * GRAMS[0] + 0.7 * GRAMS[1]))(jax.random.key(0))
    assert set(found) == {"rvm/weights", "rvm/precisions"}
    np.testing.assert_allclose(found["rvm/weights"], expected["weights"], atol=1e-3)
    tight = handlers.condition(ProbitRVM(2), {"precisions": np.full(6, 1e6)})
    found = jax.jit(sweeps(tight, GRAMS))(jax.random.key(0))
    assert set(found) == {"weights", "kernel_weights"}
    assert np.abs(found["weights"]).max() < 0.01


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (3, "not a int"),
        (lambda data: None, "once, not 0 times"),
        (lambda data: larger_model(X, data.labels), "cannot sample rate, scale"),
        (handlers.condition(ProbitRVM(2), {"weights": np.zeros((6, 2))}), "must sample the weights"),
        (handlers.scale(ProbitRVM(2), 0.5), "scaled, masked"),
        (handlers.mask(ProbitRVM(2), False), "scaled, masked"),
    ],
)
def test_a_model_that_would_be_sampled_wrongly_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(sweeps(model, GRAMS), jax.random.key(0))
