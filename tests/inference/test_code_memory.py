"""A process that fits many shapes of data gives back its compiled code before Linux refuses it more."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from gazezoo import RVMClassifier
from gazezoo.inference import Beam, run_chains
from gazezoo.inference._drivers import code_memory
from gazezoo.inference._drivers.code_memory import count_maps, make_room_to_compile
from gazezoo.models import DPMixture, Sequences

pytestmark = pytest.mark.skipif(not code_memory._LIMIT.exists(), reason="only Linux has the limit")
POINTS = np.random.default_rng(0).normal(size=(1, 12, 2))


@pytest.fixture
def limit(tmp_path, monkeypatch):
    path = tmp_path / "max_map_count"
    monkeypatch.setattr(code_memory, "_LIMIT", path)
    monkeypatch.setattr(code_memory, "_SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.setattr(code_memory, "_last", SimpleNamespace(counted_at=-1e9, left_by_clearing=0))
    return lambda maps: path.write_text(str(maps))


def sweeps():
    data = Sequences.from_arrays(POINTS)
    *_, last = run_chains(jax.random.key(0), Beam(DPMixture.for_data(data)), data, num_sweeps=2)
    return last.sites["log_density"]


def classifier():
    return RVMClassifier().fit(POINTS[0], POINTS[0, :, 0] > 0).objective_


@pytest.mark.long
@pytest.mark.parametrize("fit", [sweeps, classifier])
def test_a_fit_makes_room_and_gives_the_same_result(fit, limit):
    limit(10**6)
    first, used = fit(), count_maps()
    assert code_memory._last.left_by_clearing == 0
    limit(used + 1000)
    np.testing.assert_array_equal(fit(), first)
    assert 0 < code_memory._last.left_by_clearing < used - 100


def test_maps_that_clearing_cannot_free_do_not_make_it_clear_every_time(limit, monkeypatch):
    cleared = []
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    limit(count_maps() + 400)
    for _ in range(3):
        make_room_to_compile()
    assert cleared == [True]


def test_a_system_without_the_limit_is_left_alone(limit):
    make_room_to_compile()
    assert code_memory._last.left_by_clearing == 0


def test_a_driver_makes_room_and_a_kernel_leaves_the_users_caches_alone(limit, monkeypatch):
    cleared, data = [], Sequences.from_arrays(POINTS)
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    limit(count_maps() + 400)
    kernel = Beam(DPMixture.for_data(data))
    kernel.init(jax.random.key(0), 0, None, (data,), {})
    assert cleared == []
    run_chains(jax.random.key(0), kernel, data)
    assert cleared == [True]
