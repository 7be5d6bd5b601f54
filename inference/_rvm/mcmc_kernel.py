"""The Gibbs sweep as a NumPyro kernel."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from gazezoo.inference._rvm.gibbs import RVMGibbsState, initial_state, sweep
from gazezoo.models._errors import GazezooWarning, InputError
from gazezoo.models._rvm.model import ProbitRVM, RVMData


class RVMGibbs(MCMCKernel):  # type: ignore[misc]
    """A Gibbs sampler for `ProbitRVM`, for `numpyro.infer.MCMC` with any `chain_method`.

    Its sites are `weights`, `precisions` and, with several sources, `kernel_weights`. A sweep costs
    O(rows^3). It works in the precision of the data, float32 or float64.

    >>> from numpyro.infer import MCMC
    >>> from gazezoo.models import gaussian_kernel
    >>> x = np.linspace(-2, 2, 12)[:, None]
    >>> data = RVMData.from_kernels(gaussian_kernel(x, x), x[:, 0] > 0)
    >>> model = ProbitRVM(num_classes=2)
    >>> mcmc = MCMC(RVMGibbs(model), num_warmup=100, num_samples=200, progress_bar=False)
    >>> mcmc.run(jax.random.key(0), data)
    >>> model.predict(mcmc.get_samples(), gaussian_kernel(np.array([[-1.0], [1.0]]), x)).argmax(1).tolist()
    [0, 1]
    """

    sample_field = "z"
    default_fields = ("z", "accept_prob")

    def __init__(self, model: ProbitRVM) -> None:
        if not isinstance(model, ProbitRVM):
            raise InputError(f"RVMGibbs samples a ProbitRVM, not a {type(model).__name__}.")
        if model.precision_shape < 0.5:
            warnings.warn(
                f"With precision_shape = {model.precision_shape} the prior is nearly improper, and separable "
                "data do not bound the weights: chains can drift to infinity. Use 0.5 or more.",
                GazezooWarning,
                stacklevel=2,
            )
        self.model = model

    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Mapping[str, Array] | None,
        model_args: tuple[Any, ...],
        model_kwargs: Mapping[str, Any],
    ) -> RVMGibbsState:
        data = _data_from(model_args, model_kwargs)
        _check_labels(self.model, data)

        def one_chain(key: PRNGKeyArray, given: Mapping[str, Array]) -> RVMGibbsState:
            state = initial_state(key, self.model, data.blanked(), num_warmup)
            for name, value in given.items():
                if name not in state.z or jnp.shape(value) != state.z[name].shape:
                    shapes = {site: values.shape for site, values in state.z.items()}
                    raise InputError(
                        f"init_params has {name} of shape {jnp.shape(value)}; expected {shapes}."
                    )
            sites = {name: jnp.asarray(given.get(name, z), z.dtype) for name, z in state.z.items()}
            logits = jnp.log(sites["kernel_weights"]) if "kernel_weights" in sites else state.logits
            return state._replace(z=sites, logits=logits)

        return _for_each_chain(one_chain, rng_key)(rng_key, init_params or {})

    def sample(
        self, state: RVMGibbsState, model_args: tuple[Any, ...], model_kwargs: Mapping[str, Any]
    ) -> RVMGibbsState:
        data = _data_from(model_args, model_kwargs).blanked()
        return _for_each_chain(lambda state: sweep(self.model, data, state), state.rng_key)(state)

    def get_diagnostics_str(self, state: RVMGibbsState) -> str:
        return f"step size {state.step_size:.2f}" if "kernel_weights" in state.z else ""


def _for_each_chain(
    function: Callable[..., RVMGibbsState], key: PRNGKeyArray
) -> Callable[..., RVMGibbsState]:
    """Vectorized chains arrive as a batch of keys, and the kernel must map itself."""
    return function if is_prng_key(key) else jax.vmap(function)


def _data_from(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> RVMData:
    given = [*args, *kwargs.values()]
    if len(given) != 1 or not isinstance(given[0], RVMData):
        raise InputError(
            "Run the sampler on one RVMData: mcmc.run(key, RVMData.from_kernels(grams, labels))."
        )
    return given[0]


def _check_labels(model: ProbitRVM, data: RVMData) -> None:
    if isinstance(data.labels, jax.core.Tracer) or isinstance(data.mask, jax.core.Tracer):
        return
    largest = np.asarray(data.labels)[np.asarray(data.mask)].max(initial=0)
    if largest >= model.num_classes:
        raise InputError(
            f"The data has label {largest}, but a model of {model.num_classes} classes "
            f"has labels 0 to {model.num_classes - 1}."
        )
