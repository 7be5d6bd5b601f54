"""What every model promises, with every kernel that it offers. Invariance has a file of its own."""

import pickle

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC

from gazezoo._arviz import load_arviz
from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start
from gazezoo.models import Capacity, DPMixture, HDPTopics, InfiniteHMM, PhaseHMM
from support.studies import small_study
from support.zoo import PAIRS, WEAK_LIMIT, lively_model, modalities

KEY = jax.random.key(0)
EVERY_RUN = [(InfiniteHMM, BlockedGibbs)]
ROOM = Capacity(states=23, components=21, topics=21)


def pairs(always, marks=()):
    return pytest.mark.parametrize(
        ("kind", "sampler"),
        [pytest.param(*pair, marks=marks if pair in always else pytest.mark.long) for pair in PAIRS],
    )


def build(kind, sampler, data, **options):
    model = lively_model(kind, data)
    if sampler is not BlockedGibbs:
        options |= {"slice_cap": 0.2} | ({} if sampler is Beam else {"split_merge_rounds": 1})
    capacity = WEAK_LIMIT if sampler is BlockedGibbs else ROOM
    return model, sampler(model, capacity=capacity, start=Start(states=2, topics=3), **options)


@pairs(EVERY_RUN, pytest.mark.slow)
def test_chain_methods_resuming_arviz_and_recompilation(kind, sampler, compilations, monkeypatch):
    # Only with its progress bar does NumPyro keep its compiled step, and these would turn that off.
    for name in ("CI", "PYTEST_XDIST_WORKER"):
        monkeypatch.delenv(name, raising=False)
    with jax.enable_x64():
        data, other = (small_study(seed, **modalities(kind), lengths=(1, 5, 4)) for seed in (0, 1))
        model, kernel = build(kind, sampler, data, held_sweeps=0)

        def run(method, num_samples=4):
            options = {"progress_bar": method == "sequential", "jit_model_args": method == "sequential"}
            mcmc = MCMC(
                kernel, num_warmup=0, num_samples=num_samples, num_chains=2, chain_method=method, **options
            )
            mcmc.run(KEY, data)
            assert not mcmc.get_extra_fields()["overflow"].anywhere()
            return mcmc, mcmc.get_samples(group_by_chain=True)["log_density"]

        mcmc, first = run("sequential")
        assert np.isfinite(first).all()
        assert len(np.unique(first)) == first.size
        for method in ("parallel", "vectorized"):
            np.testing.assert_allclose(run(method)[1], first, rtol=1e-9)

        posterior = load_arviz().from_numpyro(mcmc).posterior
        assert {name: posterior[name].shape for name in model.hyperpriors} == dict.fromkeys(
            model.hyperpriors, (2, 4)
        )

        # Four sweeps, and four more from a stored state, are eight.
        mcmc.post_warmup_state = pickle.loads(pickle.dumps(mcmc.last_state))
        mcmc.run(mcmc.post_warmup_state.rng_key, data)
        resumed = mcmc.get_samples(group_by_chain=True)["log_density"]
        mcmc, whole = run("sequential", 8)
        np.testing.assert_allclose(whole, np.hstack([first, resumed]), rtol=1e-9)

        assert any("body_fn" in name for name in compilations)
        compilations.clear()
        mcmc.run(KEY, other)
        assert compilations == []
        assert not np.allclose(mcmc.get_samples(group_by_chain=True)["log_density"], whole)


@pairs(
    [
        (PhaseHMM, SMS),
        (PhaseHMM, BlockedGibbs),
        (InfiniteHMM, Beam),
        (DPMixture, SplitMerge),
        (HDPTopics, Beam),
    ]
)
def test_lowering_for_accelerators(kind, sampler, monkeypatch):
    """On a sequence long enough for the scan in spans, which a CPU leaves out, and in a batch of chains."""
    monkeypatch.setattr("gazezoo.models._chains.lane_scan.has_accelerator", lambda: True)
    data = small_study(**modalities(kind), lengths=[1100])
    _, kernel = build(kind, sampler, data)

    def first_sweep(key, data):
        return kernel.sample(kernel.init(key, 0, None, (data,), {}), (data,), {}).z["log_density"]

    @jax.jit
    def batch(keys, *leaves):
        return jax.vmap(first_sweep, (0, None))(keys, jax.tree.unflatten(jax.tree.structure(data), leaves))

    lower = jax.export.export(batch, platforms=["cuda", "tpu"])
    text = lower(jax.random.split(KEY), *jax.tree.leaves(data)).mlir_module()
    assert "callback" not in text
    assert "f64" not in text
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products or kind in (DPMixture, HDPTopics)  # They have no chain to filter.
    assert [line for line in products if "HIGHEST" not in line] == []
