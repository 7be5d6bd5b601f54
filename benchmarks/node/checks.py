"""Whether this device gets the right answers. Each function is a part, and fails by raising."""

import hashlib
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from turns import in_new_processes
from workloads import NUM_STATES, VOCABULARY, simulate, tiny_model

from gazezoo._expertise.many_fits import Job, fit_and_predict
from gazezoo.inference import SMS, BlockedGibbs, Start, run_chains
from gazezoo.inference._kernels.state import advance
from gazezoo.inference._rvm.methods import Method
from gazezoo.inference.testing import invariance_test
from gazezoo.models import Capacity, Gaussian, PhaseHMM, ProbitRVM, Sequences
from gazezoo.models._base.compile import outermost
from gazezoo.models.toolkit.numerics import count, segment_sum

WEAK_LIMIT = Capacity(states=3, components=3, topics=3)


def _verdict(kernel, model, like):
    verdict = invariance_test(kernel, model, like, num_chains=10_000)
    print(f"{type(kernel).__name__}, 10,000 chains. {verdict}")
    return verdict


def invariance():
    """With the moves and the slice cap that we ship."""
    model, like = tiny_model()
    _verdict(SMS(model, capacity=Capacity(states=24, components=20, topics=20)), model, like).check()


def blocked():
    model, like = tiny_model()
    _verdict(BlockedGibbs(model, capacity=WEAK_LIMIT), model, like).check()


class _Equation25(Gaussian):
    """As published, the centre's precision has 1 / kappa where kappa belongs."""

    def _centre_given(self, precisions, means, members):
        return super()._centre_given(precisions / self.mean_precision**2, means, members)


def planted():
    model, like = tiny_model()
    gaze = model.streams["gaze"]
    gaze = gaze.updated(emissions=_Equation25(*jax.tree.leaves(gaze.emissions)))
    wrong = replace(model, streams=model.streams | {"gaze": gaze})
    print("This sampler has a planted error, and must fail.")
    assert _verdict(BlockedGibbs(wrong, capacity=WEAK_LIMIT), model, like).worst > 4.5


def _ragged():
    """About 15,000 steps in two groups, with no gaze or up to three words at some."""
    rng, (points, words, _) = np.random.default_rng(1), simulate(60)
    spoken = np.stack(
        [np.where(rng.random(words.shape) < 0.5, np.roll(words, n, 1), -1) for n in range(3)], -1
    )
    data = Sequences.from_arrays(
        points,
        spoken,
        lengths=rng.integers(1, 500, len(points)),
        has_gaze=rng.random(words.shape) < 0.9,
        group=np.arange(len(points)) % 2,
        vocabulary_size=VOCABULARY,
    )
    return SMS(PhaseHMM.for_data(data), start=Start(states=NUM_STATES)), data


def _labels_that_differ(num_sweeps):
    """The share in each sweep, which this device and the host's processor both make from the same state."""
    kernel, data = _ragged()
    host = jax.devices("cpu")[0]
    with jax.default_device(host):
        state = kernel.init(jax.random.key(0), 0, None, (data,), {})

    shares = []
    for _ in range(num_sweeps):
        ours, state = (
            advance(*jax.device_put((kernel.sequence_model, state, data), device), kernel.sweep)[0]
            for device in (jax.devices()[0], host)
        )
        assert ours.failure.block == -1
        pairs = zip(*(jax.tree.leaves(jax.device_get(x.chain.labels)) for x in (ours, state)), strict=True)
        shares.append(np.concatenate([a != b for a, b in pairs]).mean())
    print(
        f"Labels that differ from the CPU's in {num_sweeps} sweeps: {', '.join(f'{x:.1e}' for x in shares)}"
    )
    return np.array(shares)


def float32():
    """Rounding may turn a rare Metropolis decision, and with it many labels, so the median is judged."""
    assert np.median(_labels_that_differ(9)) < 1e-3


def float64():
    if jax.default_backend() == "tpu":
        return print("A TPU has no float64.")
    with jax.enable_x64():
        assert not _labels_that_differ(9).any()


def _digest(stop_after):
    kernel, data = _ragged()
    key, earlier = jax.random.key(0), None
    if stop_after:
        *_, stopped = run_chains(key, kernel, data, num_chains=4, num_sweeps=stop_after)
        earlier = jax.device_get(stopped.progress)
    *_, last = run_chains(key, kernel, data, num_chains=4, num_sweeps=30, resume=earlier)
    numbers = jax.tree.leaves(jax.device_get((last.sites, last.states, last.draws)))
    return hashlib.sha256(b"".join(x.tobytes() for x in numbers)).hexdigest()[:16]


def resume():
    whole, resumed = in_new_processes(_digest, [None, 11], at_once=2)
    print(f"Four chains after 30 sweeps: {whole}. Resumed in another process: {resumed}.")
    assert whole == resumed


def _scattered(values, segment, size):
    return jax.numpy.zeros((size, 3)).at[segment].add(values)


def sums():
    """Under the options with which a sweep is compiled, since a GPU's sums do not repeat without them."""
    rng, number = np.random.default_rng(0), 1_000_003
    values = (500 + rng.normal(size=(number, 3))).astype(np.float32)
    for size, add in (26, segment_sum), (416, segment_sum), (50_000, _scattered):
        segment = rng.integers(size + 1, size=number, dtype=np.int32)
        exact = np.stack([np.bincount(segment, column)[:size] for column in values.T], -1)
        counts = outermost(partial(count, (size,)))(segment)
        np.testing.assert_array_equal(counts, np.bincount(segment)[:size])
        way = outermost(lambda *given, add=add, size=size: add(*given, size))
        first, *again = (np.asarray(way(values, segment)) for _ in range(5))
        error = np.abs(first / exact - 1).max()
        print(f"A million float32 values into {size} segments: relative error {error:.1e}.")
        assert error < 2e-6
        np.testing.assert_array_equal(again, [first] * 4)


def rvm():
    """Batches of fits on this device, against the same fits in turn on the host's processor."""
    rng, labels, train = np.random.default_rng(0), np.arange(60) % 2, np.arange(40)
    features = rng.normal(size=(64, 3, 60, 6))
    features[:, 0] += labels[:, None]
    jobs = [
        Job(n, x, train, labels[train], train >= 0, [True] * 3, [0.1] * 3) for n, x in enumerate(features)
    ]
    for name in ("mrvm1", "mrvm2", "gibbs"):
        method = Method(name, ProbitRVM(2), num_warmup=30, num_samples=60)
        ours = np.exp(fit_and_predict(method, jobs, batch_size=64))
        with jax.default_device(jax.devices("cpu")[0]):
            theirs = np.exp(fit_and_predict(method, jobs))
        gap, accuracy = np.abs(ours - theirs).max(), (ours.argmax(-1) == labels)[:, 40:].mean()
        print(f"{name}: held-out accuracy {accuracy:.3f}. Probabilities are within {gap:.0e} of the CPU's.")
        assert accuracy > 0.7
        assert gap < 1e-4
