"""Small problems for the tests of the relevance vector machine."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gazezoo.models._rvm.kernels import gaussian_kernel
from gazezoo.models._rvm.model import RVMData


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


def blobs(num_rows, num_classes, num_sources, seed=0, separation=1.5):
    """Features of shape (sources, rows, 3) whose class means differ, and their labels."""
    rng = np.random.default_rng(seed)
    labels = np.arange(num_rows) % num_classes
    means = separation * rng.normal(size=(num_sources, num_classes, 3))
    return means[:, labels] + rng.normal(size=(num_sources, num_rows, 3)), labels


def problem(num_rows, num_classes, num_sources, seed=0, scale=0.1):
    features, labels = blobs(num_rows, num_classes, num_sources, seed)
    return RVMData.from_kernels([gaussian_kernel(x, x, scale) for x in features], labels)


def padded(data, extra, filler):
    grams = jnp.pad(data.grams, ((0, 0), (0, extra), (0, extra)), constant_values=filler)
    return RVMData(grams, jnp.pad(data.labels, (0, extra), constant_values=7), jnp.pad(data.mask, (0, extra)))
