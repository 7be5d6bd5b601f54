"""The intervals of the AUC, against simulated truth. benchmarks/auc_interval.py has the whole grid."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from gazezoo._evaluation import uncertainty


def scores(noise, labels, truth, spread=1):
    score = np.where(labels, stats.norm.ppf(truth) * np.hypot(1, spread) + spread * noise, noise)
    return np.column_stack([-score, score])


def intervals(labels, people, truth, spread, studies=500, units=None):
    """Half of a score's variance is its person's."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, studies, len(labels))) / np.sqrt(2)
    each = (scores(one, labels, truth, spread) for one in noise[0][:, people] + noise[1])
    return np.transpose(
        [uncertainty.auc_interval(labels, one, people if units is None else units) for one in each]
    )


def between(first, second, trials=1):
    people = np.repeat(np.arange(first + second), trials)
    return 1 * (people < first), people


@pytest.mark.parametrize(
    ("design", "truth", "spread"),
    [
        (between(5, 37), 0.7, 3),
        (between(5, 37), 0.85, 1),
        (between(8, 100), 0.5, 1),
        (between(8, 100), 0.85, 3),
        (between(8, 100), 0.95, 1),
        (between(21, 21), 0.7, 1 / 3),
        (between(8, 37, 10), 0.85, 3),
        ((np.tile([1] * 2 + [0] * 8, 12), np.arange(120) // 10), 0.85, 3),
    ],
)
def test_neither_end_is_beyond_the_truth_in_over_one_study_of_25(design, truth, spread):
    """The bound is the count that a rate of 4% exceeds once in a hundred times."""
    low, high = intervals(*design, truth, spread, 2000)
    assert max((low > truth).sum(), (high < truth).sum()) <= stats.binom.isf(0.01, len(low), 0.04)


def test_that_fails_without_the_bound_on_the_size_or_without_the_people(monkeypatch):
    labels, people = between(15, 15, 10)
    assert (intervals(labels, people, 0.7, 1, 200, np.arange(300))[0] > 0.7).mean() > 0.1
    monkeypatch.setattr(uncertainty, "_balanced_size", lambda labels, *_: len(labels))
    assert (intervals(*between(8, 100), 0.85, 3, 200)[0] > 0.85).mean() > 0.1


@pytest.mark.parametrize(("design", "widest"), [(between(8, 100), 0.45), (between(50, 50), 0.18)])
def test_the_interval_is_narrow_enough_to_show_a_clear_difference(design, widest):
    low, high = intervals(*design, 0.9, 1, 100)
    assert (low > 0.5).mean() > 0.85
    assert (high - low).mean() < widest


def test_a_gain_is_claimed_where_there_is_one_and_never_known_exactly():
    def gains(design, more, less):
        noise = np.random.default_rng(0).normal(size=(200, 2, len(design[0])))
        pairs = ((scores(a, design[0], more), scores(b, design[0], less)) for a, b in noise)
        return np.transpose([uncertainty.auc_gain(design[0], *pair, design[1]) for pair in pairs])

    assert (gains(between(5, 37), 0.9, 0.9)[1] > 0).mean() <= 0.04
    assert (gains(between(50, 50), 0.9, 0.6)[1] > 0).mean() > 0.85
    _, low, high = gains(between(5, 37), 0.99999, 0.99999)
    assert low.max() < -0.1 < 0.1 < high.min()


def test_ties_and_several_classes_give_the_usual_auc():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    tied, flat = (rng.normal(size=(60, 3)) + np.eye(3)[labels]).round(), np.ones((60, 3))
    area = roc_auc_score(np.eye(3)[labels], tied)
    assert uncertainty.auc_gain(labels, tied, flat, np.arange(60))[0] == pytest.approx(area - 0.5)
    for one, truth in ((tied, area), (flat, 0.5), (np.eye(3)[labels], 1)):
        low, high = uncertainty.auc_interval(labels, one, np.arange(60))
        assert truth - 0.2 < low < truth <= high
