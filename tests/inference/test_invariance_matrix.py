"""Every model with every kernel that it offers, as shipped: only the capacity is set.

The sequences are in two groups, which differ in stickiness where there are states. The phase model
has anchors at its ends and a keyword.
"""

import pytest

from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, DPMixture, HDPTopics, InfiniteHMM, NestedHMM, PhaseHMM, StickyHMM
from support.zoo import PAIRS, WEAK_LIMIT, lively_model, modalities

pytestmark = pytest.mark.optimised
# These hold every structure and every move. `SplitMerge` and `Beam` make only some of the moves of `SMS`,
# and an `InfiniteHMM` is a `StickyHMM` without stickiness.
COVERING = [
    (DPMixture, SplitMerge),
    (InfiniteHMM, BlockedGibbs),
    (StickyHMM, Beam),
    (NestedHMM, Beam),
    (HDPTopics, Beam),
    (HDPTopics, BlockedGibbs),
    (PhaseHMM, SMS),
    (PhaseHMM, BlockedGibbs),
]
ROOM = Capacity(states=24, components=22, topics=22)
ANCHORS = {"anchor_ends": True, "keywords": {0: 2}, "keyword_strength": 3.0}
# Each model's further settings, and what a sweep must change.
CASES = {
    DPMixture: ({}, ["components", "centres"]),
    InfiniteHMM: ({}, ["states", "centres"]),
    StickyHMM: ({"state_stickiness": [3.0, 0.5]}, ["states", "centres"]),
    NestedHMM: ({"state_stickiness": [2.0, 0.0]}, ["states", "components"]),
    HDPTopics: ({}, ["topics", "topic weights"]),
    PhaseHMM: (
        ANCHORS | {"state_stickiness": [2.0, 0.0]},
        ["states", "components", "topics", "phase changes"],
    ),
}


def verdict(kind, sampler, **errors):
    """The kernel gets a model with these errors in its settings."""
    has, settings = modalities(kind), CASES[kind][0]
    like = tiny_layout(2 * has["gaze"], 3 * has["words"], groups=kind not in (DPMixture, HDPTopics))
    true, own = (lively_model(kind, like, **settings | changes) for changes in ({}, errors))
    kernel = sampler(own, capacity=WEAK_LIMIT if sampler is BlockedGibbs else ROOM)
    return invariance_test(kernel, true, like), true


@pytest.mark.parametrize(
    ("kind", "sampler"),
    [pytest.param(*pair, marks=pytest.mark.slow if pair in COVERING else pytest.mark.long) for pair in PAIRS],
)
def test_invariance(kind, sampler):
    found, model = verdict(kind, sampler)
    found.check(*CASES[kind][1], *model.hyperpriors, *found.acceptance)


@pytest.mark.slow
def test_a_kernel_that_ignores_keywords_is_caught():
    assert verdict(PhaseHMM, BlockedGibbs, keyword_strength=1.0)[0].worst > LIMIT


@pytest.mark.slow
def test_a_kernel_that_confuses_the_groups_is_caught():
    assert verdict(StickyHMM, Beam, state_stickiness=[0.5, 3.0])[0].worst > LIMIT
