"""The samplers under `numpyro.infer.MCMC`."""

import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC

from gazezoo import GazezooWarning, InputError
from gazezoo._arviz import load_arviz
from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start
from gazezoo.models import Capacity, PhaseHMM, Sequences
from support.studies import small_study

KEY = jax.random.key(0)
START = Start(states=3, topics=4)


def options_of(sampler):
    """The splits of states and topics would double the time to compile, and no move is tested here."""
    return {} if sampler is BlockedGibbs else {"state_moves": 0, "topic_moves": 0}


def run(data, sampler=SMS, *, num_warmup=4, num_samples=6, kernel=None, fields=(), **options):
    kernel = kernel or sampler(PhaseHMM.for_data(data, 2), start=START, **options_of(sampler))
    mcmc = MCMC(kernel, num_warmup=num_warmup, num_samples=num_samples, **{"progress_bar": False} | options)
    mcmc.run(KEY, data, extra_fields=fields)
    return mcmc


def require_distinct_finite_chains(mcmc, wide):
    density = mcmc.get_samples(group_by_chain=True)["log_density"]
    assert density.dtype == (np.float64 if wide else np.float32)
    assert np.isfinite(density).all()
    assert len(np.unique(density[:, -1])) == mcmc.num_chains
    assert not mcmc.get_extra_fields()["overflow"].anywhere()
    return density


@pytest.mark.slow
def test_every_chain_method_gives_the_same_four_chains():
    with jax.enable_x64():
        data = small_study(gaze=False)
        runs = [
            run(data, num_chains=4, chain_method=how, progress_bar=how == "sequential")
            for how in ("sequential", "parallel", "vectorized")
        ]
        first, *others = (require_distinct_finite_chains(mcmc, wide=True) for mcmc in runs)
        np.testing.assert_allclose(others, [first, first], rtol=1e-9)
        posterior = load_arviz().from_numpyro(runs[0], log_likelihood=False).posterior
    assert posterior["word_concentration"].shape == (4, 6)
    assert not any(name.startswith("_") for name in posterior)


def _matrix():
    for sampler in (SMS, SplitMerge, Beam, BlockedGibbs):
        for index, method in enumerate(("vectorized", "parallel", "sequential")):
            # Each sampler meets each method, and both precisions.
            yield sampler, method, index == 1


@pytest.mark.long
@pytest.mark.parametrize(("sampler", "method", "wide"), list(_matrix()))
def test_gaze_and_words_together(sampler, method, wide):
    with jax.enable_x64(wide):
        mcmc = run(small_study(), sampler, num_chains=2, chain_method=method, fields=["chain.labels.state"])
        require_distinct_finite_chains(mcmc, wide)
        states = np.asarray(mcmc.get_extra_fields()["chain.labels.state"])
        np.testing.assert_array_equal(mcmc.get_samples()["num_states"], [len(set(row)) for row in states])


RESUME = """
import pickle, sys, jax
from numpyro.infer import MCMC
jax.config.update("jax_disable_most_optimizations", True)
kernel, data, state = pickle.load(open(sys.argv[1], "rb"))
mcmc = MCMC(kernel, num_warmup=0, num_samples=50, progress_bar=False)
mcmc.post_warmup_state = state
mcmc.run(state.rng_key, data)
pickle.dump(jax.device_get((mcmc.get_samples(), mcmc.last_state.chain)), open(sys.argv[1], "wb"))
"""


@pytest.mark.long
def test_fifty_sweeps_and_fifty_more_in_a_new_process_equal_a_hundred(tmp_path):
    data, path = small_study(gaze=False), tmp_path / "saved"
    whole, half = (run(data, num_warmup=10, num_samples=n, progress_bar=True) for n in (90, 40))
    path.write_bytes(pickle.dumps((half.sampler, data, half.last_state)))
    subprocess.run([sys.executable, "-c", RESUME, path], check=True)
    samples, chain = pickle.loads(path.read_bytes())
    for name, values in whole.get_samples().items():
        np.testing.assert_array_equal(half.get_samples()[name], values[:40])
        np.testing.assert_allclose(samples[name], values[40:], rtol=1e-5)
    jax.tree.map(np.testing.assert_array_equal, chain.labels, whole.last_state.chain.labels)


def test_a_restart_gets_fresh_numbers_the_kernels_capacity_and_the_models_settings():
    data = small_study(gaze=False)
    kernel = SMS(PhaseHMM.for_data(data, 2), start=START, **options_of(SMS))
    first = kernel.init(KEY, 0, None, (data,), {})
    last = kernel.sample(first, (data,), {})
    again = kernel.sample(kernel.init(last.rng_key, 0, first.chain, (data,), {}), (data,), {})
    assert again.z["log_density"] != last.z["log_density"]

    model = PhaseHMM.for_data(data, 2, learn=["topic_concentration"], topic_concentration=0.25)
    chain = Beam(model, capacity=Capacity(topics=80)).init(KEY, 0, last.chain, (data,), {}).chain
    assert (chain.words.max_topics, chain.concentrations) == (80, {"topic_concentration": 0.25})
    for other, given, message in (
        (Beam(PhaseHMM.for_data(data, 3)), data, "another number of phases"),
        (BlockedGibbs(PhaseHMM.for_data(data, 2)), data, "finite model"),
        (kernel, small_study(gaze=False, lengths=[5]), "40 phase labels, and these data need 5"),
    ):
        with pytest.raises(InputError, match=message):
            other.init(KEY, 0, last.chain, (given,), {})

    # An overflow during warm-up is forgotten, and one after it is not.
    flagged = first._replace(
        overflow=first.overflow._replace(topics=jax.numpy.array(True)), sweep=first.sweep + 5
    )
    for warmup, remembered in ((5, False), (4, True)):
        state = kernel.sample(flagged._replace(num_warmup=first.num_warmup + warmup), (data,), {})
        assert state.overflow.topics == remembered


def test_an_overflow_is_a_field_and_a_warning_that_names_the_capacity():
    data = small_study(gaze=False)
    model = PhaseHMM.for_data(data, 2, topic_concentration=5.0)
    with pytest.warns(GazezooWarning, match=r"Capacity\(topics=\.\.\.\)"):
        mcmc = jax.block_until_ready(
            run(data, kernel=Beam(model, start=START, capacity=Capacity(topics=4), **options_of(Beam)))
        )
    overflow = mcmc.get_extra_fields()["overflow"]
    assert overflow.topics[-1]
    assert list(overflow) == ["topics"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda model: SMS(model, slice_cap=0), "slice_cap must be above 0"),
        (lambda model: SMS(model, switches=-1), "switches"),
        (lambda model: SMS(model, allocators=["fited"]), "fitted"),
        (lambda model: SMS(model, held_sweeps=5), "the warm-up has only 4"),
        (lambda model: SMS(model, capacity=Capacity(topics=3)), r"Capacity\(topics="),
        (lambda model: SMS(small_study()), "PhaseHMM.for_data"),
        (lambda model: SMS(model, extra_moves=[3]), "A move is a function"),
    ],
)
def test_an_impossible_setting_is_named(make, message):
    data = small_study(gaze=False)
    with pytest.raises(InputError, match=message):
        run(data, kernel=make(PhaseHMM.for_data(data, 2)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((3, 4)), "Expected Sequences"),
        (
            Sequences.from_arrays(np.zeros((2, 4, 3)), np.zeros((2, 4), int)),
            "gaze has 2 features, and the data's 3",
        ),
        (Sequences.from_arrays(np.zeros((2, 4, 2))), "The model has words"),
    ],
)
def test_data_that_do_not_fit_the_model_are_named(data, message):
    with pytest.raises(InputError, match=message):
        run(data, kernel=SMS(PhaseHMM.for_data(small_study())))
