"""`RVMGibbs` under NumPyro's driver: chains, resuming, new data and ArviZ."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import MCMC

from gazezoo._arviz import load_arviz
from gazezoo.inference import RVMGibbs
from gazezoo.models import GazezooWarning, InputError
from gazezoo.models._rvm.model import ProbitRVM
from support.rvm import float64, padded, problem  # noqa: F401

pytestmark = pytest.mark.xdist_group("rvm mcmc")
long = pytest.mark.long


def run(data, num_samples=20, **options):
    mcmc = MCMC(RVMGibbs(ProbitRVM(2)), num_warmup=10, num_samples=num_samples, progress_bar=False, **options)
    mcmc.run(jax.random.key(0), data)
    return mcmc


# NumPyro's collection loop donates its buffers, which JAX cannot honour under `vmap`.
donation = pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")


@pytest.mark.parametrize(
    "chain_method",
    [
        "vectorized",
        "parallel",
        pytest.param("sequential", marks=long),
        pytest.param(jax.vmap, marks=[long, donation]),
    ],
)
def test_four_chains_run_and_differ(chain_method):
    data = problem(10, 2, 2)
    mcmc = run(data, num_chains=4, chain_method=chain_method)
    draws = mcmc.get_samples(group_by_chain=True)
    assert draws["weights"].shape == (4, 20, 10, 2)
    assert len(np.unique(draws["weights"][:, -1, 0, 0])) == 4
    p = jax.jit(ProbitRVM(2).predict)(mcmc.get_samples(), data.grams)
    assert (np.argmax(p, 1) == data.labels).mean() >= 0.9


def test_new_data_of_the_same_shape_compile_nothing_and_arviz_reads_the_run(caplog, monkeypatch):
    """Without its progress bar, NumPyro builds its loop anew for every run, whatever the kernel."""
    monkeypatch.delenv("CI", raising=False)  # Either turns the bar off.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    mcmc = MCMC(RVMGibbs(ProbitRVM(2)), num_warmup=10, num_samples=20, jit_model_args=True)
    mcmc.run(jax.random.key(0), problem(10, 2, 2))
    first, other = mcmc.get_samples()["weights"], problem(10, 2, 2, seed=1)
    with jax.log_compiles():
        mcmc.run(jax.random.key(0), other)
        jax.jit(lambda: 1)()  # This one shows that compilations are seen.
    compiled = [record.message for record in caplog.records if record.message.startswith("Compiling")]
    assert len(compiled) == 1, compiled
    assert not np.allclose(mcmc.get_samples()["weights"], first)
    found = load_arviz().from_numpyro(mcmc, log_likelihood=True)
    np.testing.assert_array_equal(found.posterior["weights"][0], mcmc.get_samples()["weights"])
    assert found.log_likelihood["labels"].shape == (1, 20, 10)
    np.testing.assert_array_equal(found.observed_data["labels"], other.labels)


@long
@pytest.mark.usefixtures("float64")
def test_draws_depend_on_neither_chain_method_padding_nor_a_pause():
    data = problem(10, 2, 2)
    whole = run(data, 40, num_chains=2, chain_method="sequential").get_samples(True)["weights"]
    longer = run(padded(data, 3, np.nan), 40, num_chains=2, chain_method="vectorized").get_samples(True)
    np.testing.assert_allclose(longer["weights"][:, :, :10], whole, atol=1e-7)
    mcmc = run(data, 20, num_chains=2, chain_method="parallel", jit_model_args=True)
    mcmc.post_warmup_state = mcmc.last_state
    mcmc.run(mcmc.last_state.rng_key, data)
    np.testing.assert_allclose(mcmc.get_samples(True)["weights"], whole[:, 20:], atol=1e-7)


@long
def test_the_step_size_adapts_in_warm_up_only_and_init_params_are_used():
    data, kernel = problem(10, 2, 3), RVMGibbs(ProbitRVM(2))
    state = kernel.init(jax.random.key(0), 5, {"kernel_weights": jnp.array([0.2, 0.3, 0.5])}, (data,), {})
    np.testing.assert_allclose(jax.nn.softmax(state.logits), [0.2, 0.3, 0.5], rtol=1e-6)
    _, sizes = jax.lax.scan(lambda s, _: (kernel.sample(s, (data,), {}), s.step_size), state, length=12)
    assert len(np.unique(sizes[:6])) == 6
    assert len(np.unique(sizes[5:])) == 1


def test_misuse_is_named():
    with pytest.warns(GazezooWarning, match="nearly improper"):
        RVMGibbs(ProbitRVM(2, 1e-5, 1e-5))
    with pytest.raises(InputError, match="one RVMData"):
        run(np.eye(3))
    with pytest.raises(InputError, match="has label 2"):
        run(problem(6, 3, 1))
