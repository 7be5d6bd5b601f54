"""Every way to fit the RVM, lowered for accelerators. Nothing here is compiled or run."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from gazezoo._expertise import many_fits
from gazezoo.inference import RVMGibbs
from gazezoo.inference._rvm.methods import Method
from gazezoo.models import ProbitRVM, RVMData, gaussian_kernel, linear_kernel

KEY = jax.ShapeDtypeStruct((), jax.eval_shape(jax.random.key, 0).dtype)


def faults(function, *arguments, platforms=("cuda", "tpu")):
    """Calls back to the host, and products that leave their precision to the device."""
    text = jax.export.export(jax.jit(function), platforms=platforms)(*arguments).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    return re.findall(r"@\w*callback", text) + [one for one in products if "[HIGHEST, HIGHEST]" not in one]


def test_a_loose_product_is_seen():
    assert faults(lambda x: x @ x, np.eye(3))


@pytest.mark.parametrize(
    ("method", "num_sources"),
    [
        (Method("mrvm1", ProbitRVM(3)), 2),
        (Method("mrvm1", ProbitRVM(2), learn_scales=True), 1),
        (Method("mrvm2", ProbitRVM(2)), 7),
        (Method("gibbs", ProbitRVM(2)), 2),
    ],
    ids=["mrvm1", "learned scales", "mrvm2", "gibbs"],
)
def test_batches_of_fits_over_four_devices(method, num_sources):
    rows, sources = np.zeros((8, 10), int), np.ones((8, num_sources))
    jobs = rows[:, 0], np.ones((8, num_sources, 12, 6)), rows, rows, rows == 0, sources > 0, sources
    mesh = Mesh(jax.devices(), ("jobs",))
    with jax.enable_x64(True):
        assert not faults(
            lambda *jobs: many_fits._side_by_side(method, True, mesh, many_fits.Job(*jobs)), *jobs
        )


def test_the_sampler_as_a_block_and_the_gradient_for_nuts_in_float32():
    def data(x, scale):
        return RVMData.from_kernels([gaussian_kernel(x, x, scale), linear_kernel(x, x)], np.arange(9) % 3)

    def step(key, x, scale):
        kernel, given = (
            RVMGibbs(lambda _gibbs_sites: ProbitRVM(3)(data(x, scale))),
            {"_gibbs_sites": {"scale": scale}},
        )
        sites = kernel.sample(kernel.init(key, 5, None, (), given), (), given).z
        return sites, jax.grad(lambda x: ProbitRVM(3).log_density(sites, data(x, scale)))(x)

    assert not faults(step, KEY, np.ones((9, 2), np.float32), np.float32(1))
