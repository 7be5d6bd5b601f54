"""How often the AUC's interval misses the truth.

python benchmarks/auc_interval.py [PART ...]. It prints the figures of the manual's validation.
"""

import itertools
import sys

import numpy as np
from scipy import stats

from gazezoo._evaluation import measures
from gazezoo._evaluation.folds import Fold, splits_of, stratify
from gazezoo._evaluation.kernels import kernels
from gazezoo._evaluation.machine import fit_machine
from gazezoo._evaluation.uncertainty import auc_gain, auc_interval
from gazezoo.features._row_sources import Source

STUDIES = 2000
SIZES = (5, 37), (8, 100), (21, 21), (20, 100), (50, 50)


def scores(noise, labels, auc, spread):
    """Normal scores with this true AUC. Class 1 has `spread` times the standard deviation of class 0."""
    score = np.where(labels, stats.norm.ppf(auc) * np.hypot(1, spread) + spread * noise, noise)
    return np.column_stack([-score, score])


def tally(rows):
    """From rows of (low, truth, high): the shares above and below the truth, and the mean width."""
    low, truth, high = np.transpose(rows)
    return (low > truth + 1e-9).mean(), (high < truth - 1e-9).mean(), (high - low).mean()


def report(name, cells):
    above, below, width = np.transpose([tally(rows) for rows in cells])
    print(f"| {name} | {above.max():.1%} | {below.max():.1%} | {width.mean():.2f} |", flush=True)


def simulated(rng, labels, units, auc, spread):
    """Half of a score's variance is its person's."""
    for _ in range(STUDIES):
        noise = (rng.normal(size=len(units))[units] + rng.normal(size=len(units))) / np.sqrt(2)
        low, high = auc_interval(labels, scores(noise, labels, auc, spread), units)
        yield low, auc, high


def over_truths(rng, name, labels, units):
    truths = itertools.product((0.5, 0.7, 0.85, 0.95), (1 / 3, 1, 3))
    report(name, [list(simulated(rng, labels, units, *truth)) for truth in truths])


def people(rng):
    for size in SIZES:
        over_truths(rng, f"{size[0]} against {size[1]}", np.repeat([1, 0], size), np.arange(sum(size)))


def trials(rng):
    for size in SIZES[:3]:
        units = np.repeat(np.arange(sum(size)), 10)
        over_truths(rng, f"{size[0]} against {size[1]}, 10 trials each", 1 * (units < size[0]), units)
    over_truths(
        rng, "12 people, 2 trials against 8 each", np.tile([1] * 2 + [0] * 8, 12), np.arange(120) // 10
    )


def gains(rng):
    def studies(labels, aucs, spread):
        for shared, *own in rng.normal(size=(STUDIES, 3, len(labels))):
            pair = (scores(0.8 * shared + 0.6 * e, labels, a, spread) for e, a in zip(own, aucs, strict=True))
            _, low, high = auc_gain(labels, *pair, np.arange(len(labels)))
            yield low, aucs[0] - aucs[1], high

    for size in SIZES[:3]:
        truths = itertools.product([(0.7, 0.7), (0.9, 0.9), (0.8, 0.6), (0.95, 0.8)], (1, 3))
        report(
            f"A gain, {size[0]} against {size[1]}",
            [list(studies(np.repeat([1, 0], size), *t)) for t in truths],
        )


def cross_validated(rng):
    """The study's own classifier on three sources. The truth is its folds' mean AUC on 1,000 new people."""

    def study(labels, effect):
        every, size = np.append(labels, np.arange(1000) % 2), len(labels)
        values = rng.normal(size=(3, len(every), 6))
        values[0, :, 0] += effect * every
        grams = kernels([Source(one) for one in values], [Source(one[:size]) for one in values])
        held_out, truths = np.zeros((size, 2)), []
        for train, test in splits_of(stratify(rng, labels, min(10, labels.sum()))):
            rows, known = np.arange(len(train)), grams[..., train]
            machine = fit_machine(known[:, train], rows, Fold(train, test, labels[train], rows, 2, 0))
            held_out[test] = machine.probabilities(known[:, test])
            truths.append(
                measures.auc(every[size:], machine.probabilities(known[:, size:])) if effect else 0.5
            )
        low, high = auc_interval(labels, held_out, np.arange(size))
        return low, np.mean(truths), high

    for size in SIZES[:3]:
        cells = [[study(np.repeat([1, 0], size), effect) for _ in range(250)] for effect in (0, 2)]
        report(f"Cross-validated, {size[0]} against {size[1]}", cells)


PARTS = {part.__name__: part for part in (people, trials, gains, cross_validated)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part](np.random.default_rng(0))
