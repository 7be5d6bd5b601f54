"""`LookGibbs` leaves the posterior of `LookModel` as it is."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import MCMC

from gazezoo.inference import LookGibbs, _looks
from gazezoo.inference.testing import invariance_test
from gazezoo.models import LookData, LookModel


def layout():
    """Two stimuli that share a label and some words, with named areas, and words that are held out."""
    rng, shape = np.random.default_rng(0), (3, 6)
    data = LookData(
        lags=np.linspace(-500, 1500, 5),
        label=np.array([[0, 1], [1, 2]]),
        name=np.array([[1, -1], [-1, 3]]),
        vocabulary=np.array([[0, 1, 2], [0, 2, 3]]),
        stimulus=np.array([0, 0, 1]),
        person=rng.integers(2, size=shape),
        word=rng.integers(3, size=shape),
        look=rng.integers(2, size=(*shape, 5)),
        baseline=rng.dirichlet([3, 1, 2], shape),
        fitted=rng.random(shape) < 0.85,
    )
    return jax.device_put(data)


def verdict(by_stimulus=True):
    model = LookModel(2, 3, 4, by_stimulus)
    return invariance_test(LookGibbs(model), model, layout(), num_chains=4000)


@pytest.mark.parametrize("by_stimulus", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_sweep_is_invariant(by_stimulus):
    found = verdict(by_stimulus)
    found.check("span", "spread", "between", "spans[0]", "name_odds")


def counting_held_out_words(update):
    return lambda key, model, data, *rest: update(key, model, replace(data, fitted=data.fitted | True), *rest)


def without_the_normaliser(update):
    return lambda *given: update(*given[:-1], jnp.ones_like(given[-1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "error"), [("_update_odds", counting_held_out_words), ("_update_lags", without_the_normaliser)]
)
def test_a_planted_error_is_caught(plant, step, error):
    plant(_looks, step, error(getattr(_looks, step)))
    found = verdict()
    assert any("standard errors" in problem for problem in found.problems)


@pytest.mark.slow
def test_numpyro_runs_vectorised_chains_and_collects_the_sources():
    data, kernel = layout(), LookGibbs(LookModel(2, 3, 4))
    options = {"num_chains": 2, "chain_method": "vectorized", "progress_bar": False}
    (mcmc := MCMC(kernel, num_warmup=10, num_samples=10, **options)).run(
        jax.random.key(0), data, extra_fields=("sources",)
    )
    assert len(np.unique(mcmc.get_samples()["name_odds"])) == 20
    np.testing.assert_allclose(mcmc.get_extra_fields()["sources"].sum(-1), 1, rtol=1e-5)
