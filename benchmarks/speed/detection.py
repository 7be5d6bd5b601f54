"""I-DT beside pymovements: `python benchmarks/speed/detection.py`, with the `bench` group installed.

Both get arrays of float64 and add the x and y ranges, which is the only dispersion that pymovements has.
"""

import numpy as np
from pymovements.events import idt
from timing import HEADER, Row, alternate

from gazezoo.features._detect import DispersionDetector

NUM_SAMPLES, PERIOD_MS = 60_000, 2


def simulate(seed=0):
    """Two minutes at 500 Hz, in degrees: fixations of about 250 ms, joined by saccades of 30 ms."""
    rng = np.random.default_rng(seed)
    stays = rng.gamma(6, 250 / 6, NUM_SAMPLES // 50)
    corners = np.column_stack([np.full_like(stays, 30), stays]).cumsum()
    targets = rng.uniform(-10, 10, (2, len(stays))).repeat(2, axis=1)
    time_ms = PERIOD_MS * np.arange(NUM_SAMPLES)
    path = np.array([np.interp(time_ms, corners, axis) for axis in targets])
    return time_ms, path + rng.normal(0, 0.05, path.shape)


def rows():
    time_ms, position = simulate()
    detector, found = DispersionDetector(1.0, 100, sum_ranges=True), {}
    clock, by_sample = time_ms.astype(float), np.ascontiguousarray(position.T)

    def ours():
        found["ours"] = detector(clock, *position, per_degree=(1, 1))

    def theirs():
        found["theirs"] = idt(by_sample, time_ms, minimum_duration=100, dispersion_threshold=1.0).frame

    times = alternate(ours, theirs, repeats=5)
    # pymovements counts the sample that breaks a window as its last, and so starts the next a sample later.
    onsets, ends = found["ours"].onset_ms, found["ours"].onset_ms + found["ours"].duration_ms
    assert len(onsets) == len(found["theirs"]) > 300
    np.testing.assert_allclose(onsets, found["theirs"]["onset"], atol=PERIOD_MS)
    np.testing.assert_allclose(ends, found["theirs"]["offset"], atol=PERIOD_MS)
    yield Row("I-DT on 60,000 samples", "pymovements", *times, 30)


if __name__ == "__main__":
    print(HEADER)
    for row in rows():
        print(row, flush=True)
