"""The two detectors, against their definitions and against known scanpaths."""

import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gazezoo import GazezooWarning
from gazezoo.features import read_fixations
from gazezoo.features._detect import DispersionDetector, VelocityDetector, idt

DEGREES = (1.0, 1.0)
# Onset and duration in ms, and position in degrees. The eye moves steadily between them.
SCANPATH = np.array([(0, 310, 0, 0), (345, 240, 8, 1), (625, 420, 2, -6), (1080, 205, -7, 0)], dtype=float)
both = pytest.mark.parametrize("detector", [DispersionDetector(), VelocityDetector()], ids=["idt", "ivt"])


def gaze(time, noise=0.0):
    knots = np.column_stack([SCANPATH[:, 0], SCANPATH[:, 0] + SCANPATH[:, 1]]).ravel()
    random = np.random.default_rng(0)
    return [
        np.interp(time, knots, SCANPATH[:, axis].repeat(2)) + random.normal(0, noise, len(time))
        for axis in (2, 3)
    ]


def assert_is_the_scanpath(found, within_ms, within_deg=0.05):
    assert_allclose(found.onset_ms, SCANPATH[:, 0], atol=within_ms)
    assert_allclose(found.onset_ms + found.duration_ms, SCANPATH[:, 0] + SCANPATH[:, 1], atol=within_ms)
    assert_allclose(np.column_stack([found.x, found.y]), SCANPATH[:, 2:], atol=within_deg)


@both
@pytest.mark.parametrize("rate", [60, 120, 300, 2000])
def test_any_rate_gives_the_same_fixations_to_within_a_sample(detector, rate):
    time = np.arange(0, 1285, 1000 / rate)
    # By its definition, I-DT also takes in 0.67 degrees of a saccade. The slowest is 7 degrees in 40 ms.
    allowance = 0.67 / 7 * 40 * isinstance(detector, DispersionDetector)
    assert_is_the_scanpath(detector(time, *gaze(time), DEGREES), 1000 / rate + allowance)
    # With saccades that take no time, there is nothing to allow for.
    jumps = SCANPATH[SCANPATH[:, 0].searchsorted(time, side="right") - 1, 2:].T
    assert_allclose(detector(time, *jumps, DEGREES).onset_ms, SCANPATH[:, 0], atol=1000 / rate)


@both
@pytest.mark.parametrize("rate", [60, 500])
def test_a_jittering_clock_and_dropped_samples_change_nothing(detector, rate):
    period = 1000 / rate
    time = np.arange(0, 1285, period)
    time[1:] += np.random.default_rng(1).uniform(-0.3, 0.3, len(time) - 1) * period
    time = np.delete(time, time.searchsorted([150, 450, 800]))
    assert_is_the_scanpath(detector(time, *gaze(time), DEGREES), 1.6 * period + 3)


@both
def test_whole_milliseconds_at_2000_hz(detector):
    time = np.arange(0, 1285, 0.5)
    assert_allclose(detector(np.floor(time), *gaze(time), DEGREES), detector(time, *gaze(time), DEGREES))


@both
def test_the_sample_that_ends_a_fixation_is_not_in_it_and_the_last_fixation_is_kept(detector):
    position = np.repeat([0.0, 10.0], 200)
    found = detector(np.arange(400.0), position, position, DEGREES)
    assert_array_equal(found, [[0, 200], [200, 200], [0, 10], [0, 10]])


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("detect", ["idt", "ivt"])
def test_no_samples_or_one_give_an_empty_table(tmp_path, count, detect):
    (path := tmp_path / "p01.csv").write_text("time_ms,x,y\n" + "0,5,5\n" * count)
    with pytest.warns(GazezooWarning, match="no fixation was found"):
        fixations = read_fixations(path, px_per_deg=30, detect=detect)
    assert fixations.is_empty()
    assert fixations.schema == {"participant": pl.String} | dict.fromkeys(
        ["onset_ms", "duration_ms", "x", "y"], pl.Float64
    )


@both
@pytest.mark.parametrize("marked", [True, False])
def test_a_blink_ends_a_fixation_whether_its_samples_are_marked_or_absent(detector, marked):
    time = np.arange(0, 600, 2.0)
    position = np.where((time >= 200) & (time < 400), np.nan, 3.0)
    kept = np.isfinite(position) | marked
    assert_array_equal(
        detector(time[kept], position[kept], position[kept], DEGREES)[:2], [[0, 400], [200, 200]]
    )


def test_short_losses_are_filled_by_ivt_and_on_request_by_idt():
    time = np.arange(0, 600, 2.0)
    position = np.where((time >= 300) & (time < 340), np.nan, 3.0)
    counts = [
        len(detector(time, position, position, DEGREES).x)
        for detector in (
            VelocityDetector(),
            VelocityDetector(max_gap_ms=20),
            DispersionDetector(),
            DispersionDetector(max_gap_ms=40),
        )
    ]
    assert counts == [1, 2, 2, 1]


@both
def test_each_axis_has_its_own_scale(detector):
    time = np.arange(0, 1285, 4.0)
    x, y = gaze(time, noise=0.05)
    assert_allclose(detector(time, x / 50, y * 30, (1 / 50, 30))[:2], detector(time, x, y, DEGREES)[:2])


def test_ivt_merges_neighbours_only_when_they_are_close():
    time, y = np.arange(0, 600, 2.0), np.zeros(300)
    for step, merge, count in [(0.45, 0.5, 1), (0.45, 0, 2), (0.55, 0.5, 2)]:
        assert len(VelocityDetector(merge_deg=merge)(time, step * (time >= 300), y, DEGREES).x) == count


@pytest.mark.parametrize(("rate", "noise"), [(60, 0.3), (250, 0.3), (1000, 0.2)])
def test_ivt_widens_its_window_to_see_through_noise(rate, noise):
    time = np.arange(0, 1285, 1000 / rate)
    assert_is_the_scanpath(
        VelocityDetector()(time, *gaze(time, noise), DEGREES), within_ms=50, within_deg=0.3
    )


def test_noise_that_defeats_idt_is_pointed_out():
    time = np.arange(0, 20_000, 1000 / 60)
    x, y = 5 * (time // 400 % 2) + np.random.default_rng(0).normal(0, 0.35, (2, len(time)))
    samples = pl.DataFrame({"time_ms": time, "x_deg": x, "y_deg": y})
    with pytest.warns(GazezooWarning, match=r"fixations fill only \d+% .*--detect ivt"):
        read_fixations(samples, detect="idt")
    assert read_fixations(samples, detect="ivt").height == pytest.approx(50, abs=5)


def idt_by_definition(x, y, rate, combine):
    """The textbook loop, for an even clock."""

    def is_tight(start, stop):
        return (
            combine(np.ptp(x[start:stop]), np.ptp(y[start:stop])) <= 0.67
            and not np.isnan(x[start:stop]).any()
        )

    least, start, found = math.ceil(0.1 * rate - 1e-9), 0, []
    while start + least <= len(x):
        stop = start + least
        if not is_tight(start, stop):
            start += 1
            continue
        while stop < len(x) and is_tight(start, stop + 1):
            stop += 1
        found.append(
            (1000 * start / rate, 1000 * (stop - start) / rate, x[start:stop].mean(), y[start:stop].mean())
        )
        start = stop
    return found


@pytest.mark.parametrize("rate", [30, 60, 72, 250])
@pytest.mark.parametrize("sum_ranges", [False, True])
def test_idt_equals_its_definition(monkeypatch, rate, sum_ranges):
    monkeypatch.setattr(idt, "_BATCH", 257)
    random = np.random.default_rng(rate)
    jumps = random.normal(0, 2, (2, 2000)) * (random.random(2000) < 3 / rate)
    x, y = (jumps + random.normal(0, 0.02, (2, 2000))).cumsum(axis=1) + random.normal(0, 0.06, (2, 2000))
    x[random.random(2000) < 0.005] = np.nan
    expected = idt_by_definition(x, y, rate, (lambda a, b: a + b) if sum_ranges else max)
    assert len(expected) > 10
    found = DispersionDetector(sum_ranges=sum_ranges)(np.arange(2000) * 1000 / rate, x, y, DEGREES)
    assert_allclose(np.transpose(found), expected)


@pytest.mark.parametrize("rate", [59.95, 60, 60.05])
def test_six_samples_at_60_hz_are_100_ms_on_a_rounded_clock(rate):
    time = np.round(np.arange(110) * 1000 / rate)
    x = 5.0 * np.repeat(np.arange(20), [6, 5] * 10)
    assert_array_equal(DispersionDetector()(time, x, x, DEGREES).x, np.arange(0, 100, 10))
