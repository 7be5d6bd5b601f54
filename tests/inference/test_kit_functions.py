"""The kit on plain functions: right samplers pass, and planted errors do not."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gazezoo import InputError
from gazezoo.inference.testing import Verdict, calibration_test, invariance_test
from gazezoo.inference.testing._verdict import LIMIT


def simulate(key):
    mean, noise = jax.random.normal(key, (2, 3))
    return {"mean": mean}, mean + noise


def gibbs(key, state, y, variance=0.5):
    return {"mean": y / 2 + variance**0.5 * jax.random.normal(key, y.shape)}


def misfit(state, y):
    return {"misfit": (y - state["mean"]) ** 2, "constant": 1.0, "positive": state["mean"][0] > 0}


def from_the_prior(key, state, y):
    return simulate(key)[0]


@pytest.mark.parametrize("statistics", [misfit, None], ids=["own", "standard"])
def test_a_right_step_passes_and_wrong_ones_do_not(statistics):
    test = partial(invariance_test, simulate=simulate, statistics=statistics)
    assert test(gibbs).passed
    assert test(partial(gibbs, variance=0.7)).worst > LIMIT
    assert test(from_the_prior).worst > LIMIT


def test_arrays_count_entry_by_entry_and_a_constant_has_no_score():
    def third_is_wrong(key, state, y):
        return gibbs(key, state, y, jnp.array([0.5, 0.5, 1.0]))

    verdict = invariance_test(third_is_wrong, simulate=simulate, statistics=misfit)
    assert list(verdict.scores) == ["misfit[0]", "misfit[1]", "misfit[2]", "positive"]
    assert [problem.split()[0] for problem in verdict.problems] == ["'misfit[2]'"]
    assert verdict.moved["constant"] == 0


def test_small_units_are_seen_and_rounding_is_not():
    def statistics(state, y):
        return {"small": 1e-9 * (y - state["mean"]) ** 2, "zero": jax.nn.softmax(state["mean"]).sum() - 1}

    verdict = invariance_test(partial(gibbs, variance=1.0), simulate=simulate, statistics=statistics)
    assert verdict.scores["small[0]"] > LIMIT
    assert verdict.moved["zero"] == 0


def test_a_step_that_never_moves_does_not_pass():
    verdict = invariance_test(lambda key, state, y: state, simulate=simulate, statistics=misfit)
    assert verdict.problems == ["The statistics hardly moved. Add one that this kernel changes."]


def test_a_nan_fails_whether_or_not_a_statistic_sees_it():
    def step(key, state, y):
        return {"mean": gibbs(key, state, y)["mean"].at[1].add(jnp.where(y[0] > 3, jnp.nan, 0))}

    seen = invariance_test(step, simulate=simulate, statistics=misfit)
    assert seen.problems[0] == "'misfit[1]' is NaN or infinite in some chains."
    unseen = invariance_test(step, simulate=simulate, statistics=lambda state, y: {"first": state["mean"][0]})
    assert unseen.problems == [f"{unseen.failures} steps met a NaN."]


def test_numpy_functions_with_ragged_states_that_change_in_place():
    """A Poisson number of events, of which the data are those that were seen, each with probability 1/2."""
    rng = np.random.default_rng(0)

    def simulate(key):
        events = list(rng.random(rng.poisson(4)))
        return events, {"seen": rng.binomial(len(events), 0.5), "unit": "events"}

    def step(key, events, data, unseen=2):
        events[:] = rng.random(data["seen"] + rng.poisson(unseen))
        return events

    test = partial(invariance_test, simulate=simulate, num_chains=500, num_steps=1)
    assert test(step, statistics=lambda events, data: {"number": len(events)}).passed
    assert test(partial(step, unseen=3), statistics=lambda events, data: {"n": len(events)}).worst > LIMIT
    with pytest.raises(InputError, match="no standard statistics"):
        test(step)


def test_a_generator_on_the_host_is_not_frozen_by_compiling():
    rng = np.random.default_rng(0)

    def step(key, state, y):
        return {"mean": y / 2 + 0.5**0.5 * rng.normal(size=3)}

    assert invariance_test(step, simulate=simulate, num_chains=500, num_steps=1).passed


def test_a_step_that_branches_in_python_beside_functions_that_compile():
    def metropolis(key, state, y, temperature=1.0):
        rng = np.random.default_rng(jax.random.key_data(key).tolist())
        old, new = np.asarray(state["mean"]), state["mean"].at[0].add(rng.normal())
        gain = sum(
            sign * (x**2 + (np.asarray(y) - x) ** 2).sum() for sign, x in ((1, old), (-1, np.asarray(new)))
        )
        return {"mean": new} if np.log(rng.random()) < gain / 2 / temperature else state

    test = partial(invariance_test, simulate=simulate, statistics=misfit, num_chains=400, num_steps=1)
    assert test(metropolis).passed
    assert test(partial(metropolis, temperature=100)).worst > LIMIT


def test_a_state_may_hold_a_key_and_the_data_may_be_none():
    def step(key, state, data):
        return -state[0], key

    def simulate(key):
        return (jax.random.normal(key), key), None

    assert invariance_test(step, simulate=simulate, statistics=lambda state, _: {"x": state[0]}).passed


def test_only_calibration_sees_a_step_that_cannot_reach_everything():
    def reflect(key, state, y):
        return {"mean": y - state["mean"]}

    test = partial(calibration_test, simulate=simulate, num_warmup=1, thinning=1)
    assert invariance_test(reflect, simulate=simulate).passed
    assert test(gibbs).passed
    assert test(reflect).worst > LIMIT


def test_the_limit_rises_with_the_number_of_statistics():
    def passes(number):
        return Verdict(dict.fromkeys(map(str, range(number)), 4.6), {"0": 1.0}, {}, 0.0, 0).passed

    assert (passes(147), passes(1000)) == (False, True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"simulate": None}, "give simulate="),
        ({"simulate": lambda key: 1.0}, r"must return \(state, data\)"),
        ({"kernel": lambda key, state, y: None}, "the new state"),
        ({"kernel": lambda key, state, y: (state, True)}, "and nothing else"),
        ({"statistics": lambda state, y: 1.0}, "must return a dict"),
        ({"statistics": lambda state, y: {}}, "nothing to measure"),
        ({"statistics": lambda state, y: {"x": np.asarray(y)[np.asarray(y) > 0]}}, "same names and shapes"),
        ({"like": np.zeros(3)}, "Leave out like"),
    ],
)
def test_what_cannot_work_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        invariance_test(**{"kernel": gibbs, "simulate": simulate, "num_chains": 100} | changes)
