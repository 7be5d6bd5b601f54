"""mRVM1 beside fastrvm: `python benchmarks/speed/rvm.py`, with the `bench` group installed.

Both sides build a Gaussian kernel, fit it in float64 and predict. fastrvm is called at its C++ core,
without its scikit-learn wrapper, whose checks would cost more than a small fit. Its likelihood is the
logistic and ours the probit, so the fits differ: what is checked is that they classify equally well.
"""

import sys

import numpy as np
from fastrvm._sparsebayes_bindings import Likelihood, SparseBayes
from timing import HEADER, Row, alternate, seconds

from gazezoo._expertise.many_fits import Job, fit_and_predict
from gazezoo.inference._rvm.methods import Method
from gazezoo.inference._rvm.mrvm1 import default_slots
from gazezoo.models import ProbitRVM
from gazezoo.models._rvm.kernels import squared_distances

COLUMNS = 6
PAPER_GRID = 2 ** np.arange(-15, 3.5, 0.5)


def simulate(seed, num_rows):
    """Two classes whose means are 2 apart, so that the best possible accuracy is 0.84."""
    labels = np.arange(num_rows) % 2
    rows = np.random.default_rng(seed).normal(size=(num_rows, COLUMNS)) + 2 / COLUMNS**0.5 * labels[:, None]
    return (rows - rows.mean(0)) / rows.std(0, ddof=1), labels


def fastrvm_scores(rows, labels, num_train, scales):
    distances = squared_distances(rows, rows[:num_train])
    for scale in scales:
        solver = SparseBayes(Likelihood.Bernoulli, 10_000, False, False, False, True)  # RVC's defaults
        fit = solver.inference(np.exp(-scale * distances[:num_train]), labels[:num_train])
        yield np.exp(-scale * distances[:, fit["relevant_idx"].ravel()]) @ fit["mean"].ravel()


def compare(work, method, num_train, num_test, num_sets, scales, target, repeats):
    """The mean time of one fit, over data sets and scales."""
    sets = [simulate(seed, num_train + num_test) for seed in range(num_sets)]
    train, mask, found = np.arange(num_train), np.ones(num_train, bool), {}

    def ours():
        jobs = [Job(0, x[None], train, y[train], mask, (True,), (s,)) for x, y in sets for s in scales]
        found["ours"] = fit_and_predict(method, jobs) @ [-1, 1]

    def theirs():
        found["theirs"] = [scores for x, y in sets for scores in fastrvm_scores(x, y, num_train, scales)]

    first = seconds(ours)
    times = alternate(ours, theirs, repeats=repeats)
    signs = 2 * sets[0][1][num_train:] - 1
    accuracy = {}
    for side, scores in found.items():
        right = (1 + np.sign(np.array(scores)[:, num_train:] * signs)) / 2
        accuracy[side] = right.reshape(num_sets, len(scales), -1).mean((0, 2)).max()
    assert accuracy["ours"] > max(0.7, accuracy["theirs"] - 0.05), accuracy
    print(
        f"{work}: compiled in {first - times[0]:.1f} s. Held-out accuracy at the best scale "
        f"{accuracy['ours']:.3f}, and fastrvm's {accuracy['theirs']:.3f}.",
        file=sys.stderr,
    )
    return Row(work, "fastrvm", *(time / (num_sets * len(scales)) for time in times), target)


def rows():
    as_in_the_papers_protocol = Method("mrvm1", ProbitRVM(2), num_slots=8, published=True)
    work = "mRVM1, 33 rows, one kernel, mean over the paper's grid"
    yield compare(work, as_in_the_papers_protocol, 33, 9, 20, PAPER_GRID, target=4, repeats=5)
    as_in_the_classifier = Method("mrvm1", ProbitRVM(2), num_slots=default_slots(500, 2))
    yield compare("mRVM1, 500 rows", as_in_the_classifier, 500, 100, 12, [1 / COLUMNS], target=20, repeats=3)


if __name__ == "__main__":
    print(HEADER)
    for row in rows():
        print(row, flush=True)
