"""The RVM inside a larger NumPyro model, given the values of that model's other sites."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array
from numpyro import handlers

from gazezoo.models import InputError, ProbitRVM, RVMData
from gazezoo.models._rvm.kernels import composite_kernel


class ConditionalRVM(NamedTuple):
    """What a sweep samples. Kernel weights that are given are folded into the data, as one source."""

    rvm: ProbitRVM
    data: RVMData
    """Its padding is blank."""
    given: dict[str, Array]
    """The precisions, if something else sets them."""
    prefix: str = ""
    """What `handlers.scope` put before the names of the sites."""


def find_conditional(
    model: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> ConditionalRVM:
    if isinstance(model, ProbitRVM):
        inputs = [*args, *kwargs.values()]
        if len(inputs) != 1 or not isinstance(inputs[0], RVMData):
            raise InputError(
                "Run the sampler on one RVMData: mcmc.run(key, RVMData.from_kernels(grams, labels))."
            )
        return ConditionalRVM(model, inputs[0].blanked(), {})

    free = set()

    def placeholder(site: dict[str, Any]) -> Any:
        if site["type"] != "sample" or site["value"] is not None:
            return None
        free.add(site["name"])
        return site["fn"].support.feasible_like(jnp.zeros(site["fn"].shape(site["kwargs"]["sample_shape"])))

    sites = handlers.trace(handlers.substitute(model, substitute_fn=placeholder)).get_trace(*args, **kwargs)
    calls = [site for site in sites.values() if "probit_rvm" in site.get("infer", ())]
    if len(calls) != 1:
        raise InputError(
            f"RVMGibbs needs a model that calls a ProbitRVM on an RVMData once, not {len(calls)} times."
        )
    rvm, data, likelihood = calls[0]["infer"]["probit_rvm"]()
    prefix = calls[0]["name"].removesuffix("labels")
    own = {name: sites.get(prefix + name) for name in ("kernel_weights", "precisions", "weights", "labels")}
    if others := free - {prefix + name for name in own}:
        raise InputError(
            f"RVMGibbs cannot sample {', '.join(sorted(others))}. Give such sites to another block of "
            "numpyro.infer.Gibbs, such as NUTS."
        )
    if prefix + "weights" not in free:
        raise InputError("RVMGibbs must sample the weights. List them among its sites, and do not fix them.")
    if calls[0]["fn"] is not likelihood or any(site and site["scale"] is not None for site in own.values()):
        raise InputError("RVMGibbs cannot sample a ProbitRVM that is scaled, masked or in a plate. NUTS can.")
    given = {
        name: jnp.asarray(site["value"]) for name, site in own.items() if site and site["name"] not in free
    }
    grams = data.grams
    if "kernel_weights" in given:
        grams = composite_kernel(grams, given.pop("kernel_weights").astype(grams.dtype))[None]
    data = RVMData(grams, given.pop("labels"), data.mask).blanked()
    return ConditionalRVM(rvm, data, {name: x.astype(grams.dtype) for name, x in given.items()}, prefix)
