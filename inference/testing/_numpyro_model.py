"""A NumPyro model as a joint distribution: drawn with its observed sites, which go back in its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray
from numpyro import distributions, handlers
from numpyro.infer.util import compute_log_probs
from numpyro.primitives import Messenger

from gazezoo.inference.testing._zoo import is_anchored
from gazezoo.models import ChainState, InputError
from gazezoo.models._model.sites import TAG, Role, blank_state, variables, with_variables

Sites = dict[str, Any]


class _Unobserved(Messenger):  # type: ignore[misc]
    """Draws the observed sites too, and notes the values that they had."""

    def __init__(self) -> None:
        super().__init__()
        self.observed: Sites = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        law, role = msg["fn"], (msg.get("infer") or {}).get(TAG)
        while isinstance(law, distributions.ExpandedDistribution | distributions.Independent):
            law = law.base_dist
        obstacles = {
            "is a factor": isinstance(law, distributions.Unit),
            "is improper": isinstance(law, distributions.ImproperUniform),
            "is scaled or subsampled": msg["scale"] is not None,
            "is latent and masked": isinstance(law, distributions.MaskedDistribution)
            and msg["value"] is None,
            "is observed inside scan or cond": msg["is_observed"] and msg.get("_control_flow_done"),
            "belongs to a model with anchors": role is not None and is_anchored(role.model),
        }
        for obstacle, holds in obstacles.items():
            if holds:
                raise InputError(
                    f"The site {msg['name']!r} {obstacle}, so running the model does not draw from its "
                    "density. Test a model without it, or write step and simulate as plain functions."
                )
        if msg["is_observed"]:
            self.observed[msg["name"]], shape = msg["value"], jnp.shape(msg["value"])
            # Many values may be observed under one law, with no plate.
            rows = jnp.broadcast_shapes(shape[: len(shape) - msg["fn"].event_dim], msg["fn"].batch_shape)
            msg.update(fn=msg["fn"].expand(rows), value=None, is_observed=False)


def _place(value: Any, leaves: list[Any]) -> int | None:
    """Which argument an observed value is: the same object, or else the only one that equals it."""
    same = [at for at, leaf in enumerate(leaves) if leaf is value]
    equal = [
        at
        for at, leaf in enumerate(leaves)
        if isinstance(leaf, np.ndarray | jax.Array)
        and leaf.dtype.kind == np.asarray(value).dtype.kind
        and leaf.shape == np.shape(value)
        and np.allclose(leaf, value, 1e-6, 0, equal_nan=True)
    ]
    return same[0] if same else equal[0] if len(equal) == 1 else None


class Joint:
    """A model with its arguments: a tuple, a dict of keywords, a single value, or None for none."""

    def __init__(self, model: Callable[..., Any], like: Any) -> None:
        args = like if type(like) is tuple else () if like is None or type(like) is dict else (like,)
        self.model = model
        self._leaves, self._structure = jax.tree.flatten((args, like if type(like) is dict else {}))
        self.places: dict[str, int] = {}
        """For each observed site that is an argument, which of the arguments' leaves it is."""
        self.roles: dict[str, Role] = {}
        """The sites that belong to a `SequenceModel`."""

        def survey(site: dict[str, Any]) -> Any:
            """Stands in for every draw, so that nothing is compiled."""
            if site["type"] != "sample" or site["value"] is not None:
                return None
            if role := site["infer"].get(TAG):
                self.roles[site["name"]] = role
                return role.placeholder
            return site["fn"].support.feasible_like(
                jnp.zeros(site["fn"].shape(site["kwargs"]["sample_shape"]))
            )

        (args, kwargs), unobserved = self.arguments({}), _Unobserved()
        with (
            handlers.seed(rng_seed=0),
            handlers.substitute(substitute_fn=survey),
            unobserved,
        ):
            model(*args, **kwargs)
        self.observed = unobserved.observed
        places = {name: _place(value, self._leaves) for name, value in self.observed.items()}
        self.places = {name: at for name, at in places.items() if at is not None}

    def arguments(self, observed: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        new = {self.places[name]: value for name, value in observed.items() if name in self.places}
        args, kwargs = jax.tree.unflatten(
            self._structure, [new.get(at, x) for at, x in enumerate(self._leaves)]
        )
        return args, kwargs

    def simulate(self, key: PRNGKeyArray, earlier: Sites) -> tuple[Sites, Sites]:
        """The latent sites and the observed, with `earlier` values of those among the arguments."""
        args, kwargs = self.arguments(earlier)
        with handlers.trace() as trace, handlers.seed(rng_seed=key), _Unobserved():
            self.model(*args, **kwargs)
        sites = {name: site["value"] for name, site in trace.items() if site["type"] == "sample"}
        observed = {
            name: jnp.asarray(sites.pop(name), jnp.result_type(x)) for name, x in self.observed.items()
        }
        if self.roles:  # A kernel's state has no weights in its empty slots.
            values = variables(
                self.role.model, self.role.model.forget_empty_slots(self.chain(sites), self.role.data)
            )
            sites |= {name: values[role.variable] for name, role in self.roles.items() if name in sites}
        return sites, observed

    @property
    def role(self) -> Role:
        return next(iter(self.roles.values()))

    def chain(self, sites: Sites) -> ChainState:
        """The `SequenceModel`'s part of these latent sites."""
        role = self.role
        values = {own.variable: sites[name] for name, own in self.roles.items() if name in sites}
        state = with_variables(
            role.model, blank_state(role.model, role.data, role.capacity, role.finite), values
        )
        return replace(
            state, concentrations={name: values[name] for name in role.model.hyperpriors if name in values}
        )

    def log_densities(self, sites: Sites, observed: Sites) -> Sites:
        terms, _ = compute_log_probs(self.model, *self.arguments(observed), sites | observed)
        return {"log density": sum(terms.values())} | {f"log density of {n}": x for n, x in terms.items()}
