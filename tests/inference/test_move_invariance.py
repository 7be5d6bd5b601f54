"""Each collapsed move leaves the posterior invariant, and the test notices when one does not."""

from dataclasses import replace
from functools import partial
from importlib import import_module

import jax.numpy as jnp
import pytest

from gazezoo.inference import relocate, split_merge, switch, update_concentrations
from gazezoo.inference._phase import allocators
from gazezoo.models import Capacity
from gazezoo.models._phase import gaussian
from support.invariance import LIMIT, paired_test
from support.prior import CONCENTRATIONS, layout, priors_around_settings, small_model

switching, relocating = (import_module(f"gazezoo.inference._phase.{name}") for name in ("switch", "relocate"))


def verdict(move, *, size=20_000, words=False, **changes):
    def kernel(*arguments):
        state, info = move(*arguments)
        return state, {"move": info}

    data = layout(words=words)
    model = small_model(data, **{"state_concentration": 0.8, "component_concentration": 0.7} | changes)
    return paired_test(kernel, model, data, Capacity(states=8, components=8, topics=9), size=size, repeats=2)


def with_allocator(name):
    return partial(split_merge, allocators=[name], rounds=3)


@pytest.mark.parametrize("allocator", ["fitted", "random", "sequential"])
def test_split_merge(allocator):
    verdict(with_allocator(allocator)).require_invariance("components")


@pytest.mark.long
def test_split_merge_without_the_proposal_density_is_caught(monkeypatch):
    def careless(*arguments):
        in_b, log_probability = allocators.random(*arguments)
        return in_b, 0 * log_probability

    monkeypatch.setitem(allocators.ALLOCATORS, "random", careless)
    assert verdict(with_allocator("random"), size=4000).worst > LIMIT


@pytest.mark.parametrize("stickiness", [0.7, pytest.param(0.0, marks=pytest.mark.long)])
def test_switch(stickiness):
    verdict(partial(switch, attempts=4), state_stickiness=stickiness).require_invariance("states", "centres")


def test_switch_without_the_jacobian_is_caught(monkeypatch):
    right = switching._log_weight_ratio
    monkeypatch.setattr(
        switching, "_log_weight_ratio", lambda model, weights: right(model, weights) - weights[2]
    )
    assert verdict(partial(switch, attempts=4), size=6000).worst > LIMIT


@pytest.mark.long
def test_switch_with_the_published_equation_43_is_caught(monkeypatch):
    right = switching._log_partition_ratio
    monkeypatch.setattr(switching, "_log_partition_ratio", lambda *arguments: -right(*arguments))
    assert verdict(partial(switch, attempts=4), size=6000).worst > LIMIT


@pytest.mark.long
def test_switch_without_the_centres_proposal_density_is_caught(monkeypatch):
    monkeypatch.setattr(gaussian._Normal, "log_density", lambda self, centres: jnp.zeros(len(centres)))
    assert verdict(partial(switch, attempts=4), size=6000).worst > LIMIT


def test_relocate():
    verdict(partial(relocate, attempts=5), size=40_000).require_invariance("pairs in a state")


@pytest.mark.long
def test_relocate_taken_as_symmetric_is_caught(monkeypatch):
    monkeypatch.setattr(
        relocating, "_log_fit_ratio", lambda fits, source, target: fits[target] - fits[source]
    )
    assert verdict(partial(relocate, attempts=5), size=40_000).worst > LIMIT


UPDATED = [name for name in CONCENTRATIONS if name != "phase_topic_concentration"]


def test_concentrations():
    result = verdict(update_concentrations, words=True, learn=priors_around_settings(*UPDATED))
    result.require_invariance(*UPDATED)


def test_concentrations_without_the_jacobian_are_caught():
    def careless(key, model, state, data):
        shifted = {name: (shape - 1, rate) for name, (shape, rate) in model.hyperpriors.items()}
        return update_concentrations(key, replace(model, hyperpriors=shifted), state, data)

    assert (
        verdict(careless, size=4000, learn=priors_around_settings("transition_concentration")).worst > LIMIT
    )
