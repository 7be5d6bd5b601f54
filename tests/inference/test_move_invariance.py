"""Each collapsed move leaves the posterior invariant, and the test notices when one does not."""

from functools import partial
from importlib import import_module

import pytest

from gazezoo.inference import relocate, split_merge, switch, update_concentrations
from gazezoo.inference._moves import component_allocators as allocators
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, Gaussian
from gazezoo.models._model.compose import learning
from support.prior import CONCENTRATIONS, priors_around_settings, small_model, urn_prior

pytestmark = pytest.mark.optimised
switching, relocating = (import_module(f"gazezoo.inference._moves.{name}") for name in ("switch", "relocate"))


def verdict(move, *, size=20_000, words=False, **changes):
    data = tiny_layout(2, 3 * words)
    model = small_model(data, **{"state_concentration": 0.8, "component_concentration": 0.7} | changes)
    prior = urn_prior(model, data, Capacity(states=8, components=8, topics=9))
    return invariance_test(move, model, data, num_chains=size, num_steps=2, **prior)


def with_allocator(name):
    return partial(split_merge, allocators=[name], rounds=3)


@pytest.mark.parametrize(
    "allocator", ["fitted", "random", pytest.param("sequential", marks=pytest.mark.slow)]
)
def test_split_merge(allocator):
    verdict(with_allocator(allocator)).check("components")


@pytest.mark.slow
def test_split_merge_without_the_proposal_density_is_caught(monkeypatch):
    def careless(*arguments):
        in_b, log_probability = allocators.random(*arguments)
        return in_b, 0 * log_probability

    monkeypatch.setitem(allocators.ALLOCATORS, "random", careless)
    assert verdict(with_allocator("random"), size=4000).worst > LIMIT


@pytest.mark.parametrize("stickiness", [0.7, pytest.param(0.0, marks=pytest.mark.long)])
def test_switch(stickiness):
    verdict(partial(switch, attempts=4), state_stickiness=stickiness).check("states", "centres")


def test_switch_without_the_jacobian_is_caught(plant):
    right = switching.log_weight_ratio
    plant(switching, "log_weight_ratio", lambda model, weights: right(model, weights) - weights[2])
    assert verdict(partial(switch, attempts=4), size=6000).worst > LIMIT


@pytest.mark.slow
def test_switch_with_the_published_equation_43_is_caught(plant):
    right = switching.log_partition_ratio
    plant(switching, "log_partition_ratio", lambda *arguments: -right(*arguments))
    assert verdict(partial(switch, attempts=4), size=6000).worst > LIMIT


@pytest.mark.slow
def test_switch_without_the_centres_proposal_density_is_caught(plant):
    right = Gaussian.offer_centre

    def careless(self, *arguments):
        centre, _ = right(self, *arguments)
        return centre, self.log_centre_prior(centre)

    plant(Gaussian, "offer_centre", careless)
    assert verdict(partial(switch, attempts=4), size=6000).worst > LIMIT


def test_relocate():
    verdict(partial(relocate, attempts=5), size=40_000).check("pairs in a state")


@pytest.mark.slow
def test_relocate_taken_as_symmetric_is_caught(plant):
    plant(relocating, "_log_fit_ratio", lambda fits, source, target: fits[target] - fits[source])
    assert verdict(partial(relocate, attempts=5), size=40_000).worst > LIMIT


UPDATED = [name for name in CONCENTRATIONS if name != "phase_topic_concentration"]


def test_concentrations():
    result = verdict(update_concentrations, words=True, learn=priors_around_settings(*UPDATED))
    result.check(*UPDATED)


def test_concentrations_without_the_jacobian_are_caught():
    def careless(key, model, state, data):
        shifted = {name: (shape - 1, rate) for name, (shape, rate) in model.hyperpriors.items()}
        return update_concentrations(key, learning(model, shifted), state, data)

    assert (
        verdict(careless, size=4000, learn=priors_around_settings("transition_concentration")).worst > LIMIT
    )
