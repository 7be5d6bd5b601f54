"""A small study is padded to round sizes. That changes no draw, and lets another study share its programs."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start, run_chains
from gazezoo.inference._drivers import on_cores
from gazezoo.models import Capacity, DPMixture, HDPTopics, NestedHMM, PhaseHMM, Sequences, StickyHMM
from gazezoo.models.toolkit.metropolis import MoveInfo
from gazezoo.models.toolkit.numerics import round_up
from support.comparisons import require_same

KEY, START = jax.random.key(0), Start(states=3, components=2, topics=3)
ROOM = Capacity(states=24, components=24, topics=24)
long = pytest.mark.long


def study(lengths=(1, 7, 20, 12, 9), vocabulary=7, gaze=True, words=True, topic_per="word", groups=False):
    """Neither its sequences, steps, gaze vectors, words nor vocabulary come in a round number."""
    rng, each = np.random.default_rng(0), np.arange(len(lengths))
    looked = [4.0 * rng.integers(3, size=(n, 1)) + rng.normal(size=(n, 2)) for n in lengths]
    spoken = [np.where(rng.random((n, 2)) < 0.8, rng.integers(vocabulary, size=(n, 2)), -1) for n in lengths]
    return Sequences.from_arrays(
        looked if gaze else None,
        spoken if words else None,
        has_gaze=[np.arange(n) % 8 < 7 for n in lengths] if gaze else None,
        context=each % 2,
        group=each % 3 // 2 if groups else None,
        vocabulary_size=vocabulary if words else None,
        topic_per=topic_per,
    )


def sweeps(kernel, data, count=8):
    return list(run_chains(KEY, kernel, data, num_sweeps=count))


def words_kernel(data):
    return Beam(HDPTopics.for_data(data), start=START, capacity=ROOM, topic_moves=0)


def test_sizes_are_rounded_up_by_at_most_a_half():
    assert [round_up(size) for size in (1, 3, 5, 7, 9, 1000, 1025, 20_000)] == [
        1,
        3,
        6,
        8,
        12,
        1024,
        1536,
        20_480,
    ]
    assert all(size <= round_up(size) <= 1.5 * size for size in range(1, 40_000))


def test_padding_changes_no_draw_and_words_that_do_not_exist_would(monkeypatch):
    with jax.enable_x64():
        data = study(gaze=False)
        kernel = words_kernel(data)
        padded = sweeps(kernel, data)
        given = on_cores.Rounded(kernel.sequence_model, data, kernel.sweep)
        assert (given.data.num_sequences, given.data.vocabulary_size) == (6, 8)
        assert len(given.data.words) > len(data.words)

        with monkeypatch.context() as patch:
            given.model = given.model.map_streams(
                lambda topics: topics.updated(known_words=jax.device_put(np.int32(8)))
            )
            patch.setattr("gazezoo.inference._drivers.on_cores.Rounded", lambda *_: given)
            (spoilt,) = sweeps(kernel, data, 1)

        monkeypatch.setattr(on_cores, "_LARGEST", 0)
        plain = sweeps(kernel, data)
        for ours, theirs in zip(padded, plain, strict=True):
            require_same(ours, theirs)
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            require_same(spoilt, plain[0], 1e-3)


def test_a_study_of_about_the_same_size_compiles_no_move(compilations):
    def moves_compiled(data):
        compilations.clear()
        sweeps(words_kernel(data), data, 2)
        return compilations.count("jit(_swept)")

    with jax.enable_x64():
        moves_compiled(study(gaze=False))
        assert moves_compiled(study((3, 5, 22, 11, 8, 2), 8, gaze=False)) == 0
        assert moves_compiled(study((30, 40), gaze=False)) == 1


@pytest.mark.parametrize(
    ("kind", "settings", "sampler", "options"),
    [
        pytest.param(PhaseHMM, {"keywords": {0: 1, 6: 2}}, SMS, {}, marks=long),
        pytest.param(PhaseHMM, {"ordered": True}, BlockedGibbs, {}, marks=long),
        pytest.param(NestedHMM, {"emissions": "autoregressive"}, SMS, {}, marks=long),
        pytest.param(StickyHMM, {"emissions": "student-t"}, Beam, {}, marks=long),
        pytest.param(DPMixture, {}, SplitMerge, {"allocators": ["sequential", "random"]}, marks=long),
        pytest.param(HDPTopics, {}, Beam, {}, marks=long),
    ],
)
def test_padding_changes_no_draw_in_the_zoo(kind, settings, sampler, options, monkeypatch):
    with jax.enable_x64():
        data = study(
            gaze=kind is not HDPTopics,
            words=kind in (HDPTopics, PhaseHMM),
            topic_per="step",
            groups=kind not in (DPMixture, HDPTopics),
        )
        kernel = sampler(kind.for_data(data, **settings), start=START, capacity=ROOM, **options)
        padded = sweeps(kernel, data, 15)
        monkeypatch.setattr(on_cores, "_LARGEST", 0)
        for ours, theirs in zip(padded, sweeps(kernel, data, 15), strict=True):
            require_same(ours, theirs)


def test_labels_of_any_width_may_start_a_chain_or_come_from_a_move_and_a_kept_sweep_is_a_copy():
    def widen(key, model, state, data):
        return replace(state, labels=jax.tree.map(lambda x: x.astype(int), state.labels)), MoveInfo.of()

    with jax.enable_x64():
        data = study(gaze=False)
        kernel = words_kernel(data)
        first = kernel.init(KEY, 0, None, (data,), {}).chain
        narrow = replace(first, labels=jax.tree.map(np.int8, first.labels))
        kernel = kernel.with_sweep([kernel.sweep[0], widen]).changed(start=narrow)
        last = sweeps(kernel, data, 3)[-1]
        # Every driver, a mesh's too, carries what this returns.
        moved, _ = kernel.sweep[1](KEY, kernel.sequence_model, first, data)
    assert last.states[0].labels.topic.dtype == moved.labels.topic.dtype == np.int32
    assert all(leaf.base is None for leaf in jax.tree.leaves(last.numpy_draws))
