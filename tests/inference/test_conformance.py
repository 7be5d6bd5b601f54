"""What every model promises, with every kernel that it offers."""

import pickle

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC

from gazezoo._arviz import load_arviz
from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.models import Capacity, DPMixture, HDPTopics, InfiniteHMM, NestedHMM, PhaseHMM, StickyHMM
from support.studies import small_study

KEY = jax.random.key(0)
OF_STATES = {"state_concentration": 0.6, "transition_concentration": 1.5}
OF_COMPONENTS = {"component_concentration": 0.5}
OF_TOPICS = {"topic_concentration": 0.5, "context_topic_concentration": 0.8, "word_concentration": 0.5}
# Each model's kernels, settings that give telling draws, and what a sweep must change.
ZOO = {
    DPMixture: ([SplitMerge, Beam, BlockedGibbs], OF_COMPONENTS, ["components", "centres"]),
    InfiniteHMM: ([Beam, BlockedGibbs], OF_STATES, ["states", "centres"]),
    StickyHMM: ([Beam, BlockedGibbs], OF_STATES | {"state_stickiness": 1.5}, ["states", "centres"]),
    NestedHMM: ([SMS, SplitMerge, Beam, BlockedGibbs], OF_STATES | OF_COMPONENTS, ["states", "components"]),
    HDPTopics: ([Beam, BlockedGibbs], OF_TOPICS, ["topics", "topic weights"]),
    PhaseHMM: (
        [SMS, SplitMerge, Beam, BlockedGibbs],
        OF_STATES | OF_COMPONENTS | OF_TOPICS | {"num_phases": 2, "anchor_ends": False},
        ["states", "components", "topics", "phase changes"],
    ),
}
EVERY_RUN = (HDPTopics, Beam), (InfiniteHMM, BlockedGibbs)
ROOM, WEAK_LIMIT = Capacity(states=23, components=21, topics=21), Capacity(states=3, components=3, topics=3)


def pairs(always):
    def one(kind, sampler):
        name = f"{kind.__name__}-{sampler.__name__}"
        marks = [pytest.mark.xdist_group(name)] + [pytest.mark.long] * ((kind, sampler) not in always)
        return pytest.param(kind, sampler, id=name, marks=marks)

    return pytest.mark.parametrize(
        ("kind", "sampler"), [one(k, s) for k, (offered, *_) in ZOO.items() for s in offered]
    )


def build(kind, sampler, data, **options):
    """It learns the last of its concentrations."""
    settings = ZOO[kind][1]
    name = [name for name in settings if "concentration" in name][-1]
    overlapping = {} if kind is HDPTopics else {"component_scale": 1.5}
    model = kind.for_data(data, **settings, **overlapping, learn={name: (8, 8 / settings[name])})
    if sampler is not BlockedGibbs:
        options |= {"slice_cap": 0.2} | ({} if sampler is Beam else {"split_merge_rounds": 1})
    capacity = WEAK_LIMIT if sampler is BlockedGibbs else ROOM
    return model, sampler(model, capacity=capacity, start=Start(states=2, topics=3), **options)


def parts(kind):
    return {"gaze": kind is not HDPTopics, "words": kind in (HDPTopics, PhaseHMM)}


@pairs([*EVERY_RUN, (DPMixture, SplitMerge), (StickyHMM, Beam)])
def test_invariance(kind, sampler):
    like = tiny_layout(2 * parts(kind)["gaze"], 3 * parts(kind)["words"])
    model, kernel = build(kind, sampler, like)
    invariance_test(kernel, model, like).check(*ZOO[kind][2], *model.hyperpriors)


@pairs(EVERY_RUN)
@pytest.mark.usefixtures("quick_compile")
def test_chain_methods_resuming_arviz_and_recompilation(kind, sampler, compilations, monkeypatch):
    # Only with its progress bar does NumPyro keep its compiled step, and these would turn that off.
    for name in ("CI", "PYTEST_XDIST_WORKER"):
        monkeypatch.delenv(name, raising=False)
    with jax.enable_x64():
        data, other = (small_study(seed, **parts(kind), lengths=(1, 5, 4)) for seed in (0, 1))
        model, kernel = build(kind, sampler, data, held_sweeps=0)

        def run(method, num_samples=4):
            options = {"progress_bar": method == "sequential", "jit_model_args": method == "sequential"}
            mcmc = MCMC(
                kernel, num_warmup=0, num_samples=num_samples, num_chains=2, chain_method=method, **options
            )
            mcmc.run(KEY, data)
            assert not np.any(mcmc.get_extra_fields()["overflow"])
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
def test_lowering_for_accelerators(kind, sampler):
    """On one sequence long enough for the scan in blocks, which a CPU leaves out."""
    data = small_study(**parts(kind), lengths=[1100])
    _, kernel = build(kind, sampler, data)

    def first_sweep(key, data):
        return kernel.sample(kernel.init(key, 0, None, (data,), {}), (data,), {}).z["log_density"]

    traced = jax.jit(
        lambda key, *leaves: first_sweep(key, jax.tree.unflatten(jax.tree.structure(data), leaves))
    )
    text = jax.export.export(traced, platforms=["cuda", "tpu"])(KEY, *jax.tree.leaves(data)).mlir_module()
    assert "callback" not in text
    assert "f64" not in text
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products or kind in (DPMixture, HDPTopics)  # They have no chain to filter.
    assert [line for line in products if "HIGHEST" not in line] == []
