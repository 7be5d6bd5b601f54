"""Any NumPyro kernel, with a NumPyro model."""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro import handlers, infer
from numpyro.distributions import biject_to
from numpyro.infer.mcmc import MCMCKernel

from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.inference._rvm.conditional import find_conditional
from gazezoo.inference._rvm.gibbs import fresh_auxiliaries
from gazezoo.inference._rvm.mcmc_kernel import RVMGibbs
from gazezoo.inference.testing._array_statistics import ArrayStatistics
from gazezoo.inference.testing._batches import in_batches, typed
from gazezoo.inference.testing._harness import Events, Harness, Measured, Pairs, Statistics, has_nan, run
from gazezoo.inference.testing._numpyro_model import Joint, Sites
from gazezoo.inference.testing._statistics import arrays_of_parts, standard_statistics
from gazezoo.models import InputError
from gazezoo.models._rvm.model import class_scores

_PLAIN = "or write step and simulate as plain functions"


def _blocks(kernel: MCMCKernel) -> Iterator[MCMCKernel]:
    for block, _ in kernel.blocks if isinstance(kernel, infer.Gibbs) else ():
        yield block
        yield from _blocks(block)


def _with_auxiliaries(key: Array, kernel: MCMCKernel, state: Any, args: Any, kwargs: Any) -> Any:
    """`RVMGibbs` keeps more than its sites, and an exact draw has those from their conditional too."""
    if (
        isinstance(kernel, infer.Gibbs) and len(kernel.blocks) == 1
    ):  # Beside other blocks it draws them itself.
        only = _with_auxiliaries(key, kernel.blocks[0][0], state.block_states[0], args, kwargs)
        return state._replace(block_states=(only,))
    if not isinstance(kernel, RVMGibbs):
        return state
    target = find_conditional(kernel.model, args, kwargs)
    scores = class_scores(
        {name.removeprefix(target.prefix): z for name, z in state.z.items()}, target.data.grams
    )
    return state._replace(auxiliaries=fresh_auxiliaries(key, scores, target.data))


class NumPyroHarness(Harness):
    """A pair is the latent sites, constrained, and the observed ones."""

    def __init__(
        self,
        kernel: MCMCKernel,
        model: Callable[..., Any] | None,
        like: Any,
        statistics: Statistics | None,
        seed: int,
    ) -> None:
        super().__init__(statistics, seed)
        model = getattr(kernel, "model", None) if model is None else model
        if not callable(model):
            raise InputError(f"Give the kernel's NumPyro model, and then its arguments, {_PLAIN}.")
        if kernel.is_ensemble_kernel:
            raise InputError(f"An ensemble's chains are not independent. Test another kernel, {_PLAIN}.")
        # Only as a block does a kernel of ours show all its sites.
        self._kernel = infer.Gibbs([(kernel, None)]) if isinstance(kernel, PhaseKernel) else kernel
        self._joint, self._of_arrays = Joint(model, like), ArrayStatistics()
        self._sample = cache(lambda steps: in_batches(partial(self._sample_one, steps), in_turn=True))
        self._describe = in_batches(self._describe_one, in_turn=True)
        self._simulate = self._simulator()

    def _simulator(self) -> Callable[..., Any]:
        return in_batches(lambda key, earlier: self._joint.simulate(typed(key), earlier), in_turn=True)

    def _draw(self, size: int) -> Pairs:
        joint, keys = self._joint, self._keys(size)
        given = {name: np.broadcast_to(x, (size, *np.shape(x))) for name, x in joint.observed.items()}
        pairs = Pairs(*self._simulate(keys, given))
        if joint.places:
            again = self._simulate(keys[:100], {name: x[:100] for name, x in pairs.data.items()})
            same = jax.tree.map(lambda a, b: np.array_equal(a[:100], b, equal_nan=True), tuple(pairs), again)
            if not jax.tree.all(same):  # The arguments also serve as covariates, or set a prior, and so stay.
                joint.places = {}
        return pairs

    def _own_kernel(self, sites: Sites, observed: Sites) -> MCMCKernel:
        """A copy, since `init` changes a kernel. It sees the drawn data, and ours begin at the sites."""
        kernel = copy.deepcopy(self._kernel)
        if hidden := {name: x for name, x in observed.items() if name not in self._joint.places}:
            try:
                kernel = kernel.wrap_model(lambda model: handlers.substitute(model, hidden))
            except NotImplementedError:
                raise InputError(
                    f"The test draws {', '.join(hidden)} anew, and cannot hand that to a kernel without "
                    f"wrap_model. Make it an argument that the model uses only as obs=, {_PLAIN}."
                ) from None
        if isinstance(kernel, infer.BarkerMH):  # With a model it ignores init_params.
            kernel._init_strategy = infer.init_to_value(values=sites)
        for block in _blocks(kernel):
            if isinstance(block, PhaseKernel):  # As a block it ignores init_params.
                block.start, block.held_sweeps = self._joint.chain(sites), 0
        return kernel

    def _transformed(self, key: Array, sites: Sites, observed: Sites) -> set[str]:
        """The sites that the kernel holds unconstrained: those that its constraining function changes."""
        kernel, (args, kwargs) = self._own_kernel(sites, observed), self._joint.arguments(observed)
        names: set[str] = set()

        def look() -> None:
            held = getattr(kernel.init(key, 0, None, args, kwargs), kernel.sample_field)
            if missing := sites.keys() - (held.keys() if isinstance(held, dict) else set()):
                raise InputError(
                    f"The kernel's {kernel.sample_field} must be a dict of the latent sites, and lacks "
                    f"{', '.join(sorted(missing))}. Give it the model that it samples, {_PLAIN}."
                )
            constrained = kernel.get_constrain_fn(args, kwargs)(dict(held))
            names.update(name for name in sites if constrained[name] is not held[name])

        jax.eval_shape(look)
        return names

    def _sample_one(
        self, steps: int, key: Array, sites: Sites, observed: Sites
    ) -> tuple[Sites, Events, Array]:
        """The sites after so many steps with no warm-up, and whether the kernel began where it was told."""
        init_key, other_key = jax.random.split(typed(key))
        kernel, (args, kwargs) = self._own_kernel(sites, observed), self._joint.arguments(observed)
        start = dict(sites)
        if names := self._transformed(other_key, sites, observed):
            trace = handlers.trace(handlers.substitute(self._joint.model, sites | observed)).get_trace(
                *args, **kwargs
            )
            start |= {name: biject_to(trace[name]["fn"].support).inv(sites[name]) for name in names}

        def read(state: Any) -> Sites:
            constrained = kernel.get_constrain_fn(args, kwargs)(getattr(state, kernel.sample_field))
            return {name: constrained[name] for name in sites}

        first = _with_auxiliaries(
            other_key, kernel, kernel.init(init_key, 0, start, args, kwargs), args, kwargs
        )
        obeyed = jnp.array(
            [jnp.allclose(x, sites[name], 1e-3, 1e-5) for name, x in read(first).items()]
        ).all()
        last, events = run(kernel, first, args, kwargs, steps)
        return read(last), events._replace(failed=events.failed | has_nan(read(last))), obeyed

    def advance(self, pairs: Pairs, steps: int) -> Pairs:
        states, events, obeyed = self._sample(steps)(self._keys(pairs.size), *pairs)
        if obeyed.mean() < 0.5:
            raise InputError(
                f"The kernel must begin at the init_params that its init is given. Mend that, {_PLAIN}."
            )
        self._note(events, steps)
        return pairs._replace(states=states)

    def _describe_one(self, sites: Sites, observed: Sites) -> tuple[Sites, Any]:
        return self._joint.log_densities(sites, observed), self._joint.chain(
            sites
        ) if self._joint.roles else None

    def _standard_statistics(self, pairs: Pairs) -> Measured:
        (densities, chains), roles = self._describe(*pairs), self._joint.roles
        found: Measured = {}
        for name, values in densities.items():
            found |= self._of_arrays({name: values}, {})
        arrays = {name: x for name, x in pairs.states.items() if name not in roles}
        if roles:  # Their labels and weights are in slots, whose order means nothing.
            role = self._joint.role
            drawn = {roles[name].variable: x for name, x in pairs.data.items() if name in roles}
            found |= standard_statistics(role.model, role.data, chains, drawn)
            arrays |= arrays_of_parts(role.model, chains)
        return found | self._of_arrays(arrays, pairs.data)
