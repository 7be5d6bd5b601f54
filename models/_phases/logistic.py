"""Transitions whose log odds follow covariates, and vary from person to person."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import Dirichlet, Normal

from gazezoo.models import Estimate, Inputs, Labels, PhaseProcess, Sequences
from gazezoo.models._base.newton import newton_steps
from gazezoo.models._families.inputs import as_names
from gazezoo.models._families.scales import covariate_scales
from gazezoo.models._parametric import Values
from gazezoo.models.toolkit.dirichlet import draw_dirichlet
from gazezoo.models.toolkit.metropolis import accepts
from gazezoo.models.toolkit.paths import NodeChain
from gazezoo.models.toolkit.random import normal, subkey

_MEAN, _OF_INTERCEPTS, _OF_SLOPES = -2.0, 2.0, 1.5


def _log_move(odds: Float[Array, " phases"], source: Array, target: Array) -> Float[Array, ""]:
    return jax.nn.log_softmax(jnp.where(jnp.arange(len(odds)) == source, 0, odds))[target]


class LogisticPhases(PhaseProcess):
    """The log odds of each transition, against staying, are a regression on the step that it leads to.

    log odds = intercept + coefficients @ covariates + spread * the group's effect

    The intercept is N(-2, 2) at the covariates' means, and a coefficient is N(0, 1.5) for a standard
    deviation of its covariate. The parameter `weights` holds both, in units of those priors. If the data have
    groups, such as people, each has standard normal `effects`, and `spread` is standard normal too. A
    further row of effects, which no data inform, serves the unknown group.

    Attributes:
        num_phases: How many phases there are.
        covariates: Names of columns of the data.
    """

    takes_padding: ClassVar[bool] = True
    covariates: tuple[str, ...] = eqx.field(static=True, default=(), kw_only=True, converter=as_names)  # type: ignore[misc]
    num_groups: int = eqx.field(static=True, default=1, kw_only=True)
    input_mean: Float[Array, " inputs"] = eqx.field(default_factory=partial(jnp.zeros, 0), kw_only=True)
    input_scale: Float[Array, " inputs"] = eqx.field(default_factory=partial(jnp.ones, 0), kw_only=True)

    def bind(self, data: Sequences) -> Self:
        mean, scale = covariate_scales(data, self.covariates)
        return super().bind(data).updated(num_groups=data.num_groups, input_mean=mean, input_scale=scale)

    def priors(self) -> dict[str, Any]:
        table = self.num_phases, self.num_phases
        own = {"spread": Normal(), "effects": Normal().expand((self.num_groups + 1, *table))}
        weights = Normal().expand((*table, 1 + len(self.input_mean)))
        shared = {"first": Dirichlet(jnp.ones(self.num_phases)), "weights": weights}
        return shared | own if self.num_groups > 1 else shared

    def placeholder(self, sizes: object) -> Values:
        means = {name: jnp.asarray(prior.mean, float) for name, prior in self.free_priors().items()}
        return means | ({"spread": jnp.ones(())} if "spread" in means else {})

    def _design(self, inputs: dict[str, Array]) -> Float[Array, " 1+inputs"]:
        row = jnp.concatenate([jnp.zeros(0), *(inputs[name] for name in self.covariates)])
        return jnp.append(_OF_INTERCEPTS, _OF_SLOPES * (row - self.input_mean) / self.input_scale)

    def _offsets(self, values: Values) -> Float[Array, "groups phases phases"]:
        """Return what each group adds to the weights' log odds, and last the unknown group."""
        nothing = jnp.zeros((2, self.num_phases, self.num_phases))
        return _MEAN + (values["spread"] * values["effects"] if "effects" in values else nothing)

    def _group(self, data: Sequences) -> Int[Array, " steps"]:
        return jnp.where(data.group < 0, self.num_groups, data.group)[data.timeline.sequence]

    def transition_logits(
        self, values: Values, inputs: dict[str, Float[Array, " _"]], offset: Any = _MEAN
    ) -> Float[Array, "phases+1 phases"]:
        odds = offset + (values["weights"] * self._design(inputs)).sum(-1)
        return jnp.vstack([jnp.log(values["first"]), odds * (1 - np.eye(self.num_phases))])

    def node_chain(self, values: Values, data: Sequences, ends: bool = True) -> NodeChain:
        offsets, regime = self._offsets(values), self._group(data)
        if self.covariates:
            offsets, regime = offsets[regime], jnp.arange(data.num_steps, dtype=jnp.int32)
        logits = jax.vmap(partial(self.transition_logits, values))(self.inputs(data), offsets)
        return NodeChain(jax.nn.log_softmax(logits), regime, None)

    def update(
        self, key: PRNGKeyArray, values: Values, labels: Int[Array, " steps"], data: Sequences
    ) -> Values:
        size, is_first, source = self.num_phases, data.timeline.is_first, jnp.roll(labels, 1)
        design, group = jax.vmap(self._design, axis_size=len(labels))(self.inputs(data)), self._group(data)

        def moved(name: str | Array, now: Array, block: Array, odds: Any, *given: Array) -> Array:
            """Return these weights after Newton steps. `odds` takes a block of them, and a step's `given`."""

            def log_fit(own: Array, point: tuple[Array, ...]) -> Array:
                return _log_move(odds(own, *point[2:]), *point[:2])

            counted = jnp.where(is_first, len(now), block)
            total = partial(data.steps.segment_sum, segment=counted, size=len(now))
            return newton_steps(subkey(key, name), now, log_fit, (source, labels, *given), block, total)

        firsts = data.steps.count((size,), jnp.where(is_first, labels, size))
        offsets = self._offsets(values)[group, source]

        def toward(target: Array, weights: Array) -> Array:
            """A proposal for all of a row's weights at once would seldom be accepted."""
            is_own, others = jnp.arange(size) == target, (weights[source] * design[:, None]).sum(-1)
            given = design, offsets + jnp.where(is_own, 0, others)
            own = moved(
                target, weights[:, target], source, lambda w, x, b: b + is_own * (w * x).sum(), *given
            )
            return weights.at[:, target].set(own)

        weights = jax.lax.fori_loop(0, size, toward, jnp.asarray(values["weights"]))
        new = {"first": jnp.exp(draw_dirichlet(key, firsts + 1.0)), "weights": weights}
        if self.num_groups == 1:
            return new
        shared, spread = _MEAN + (weights[source] * design[:, None]).sum(-1), values["spread"]
        rows, row = values["effects"].reshape(-1, size), group * size + source
        rows = moved("effects", rows, row, lambda own, b: b + spread * own, shared)
        spread = moved("spread", spread[None], 0 * row, lambda s, u, b: b + s * u, rows[row], shared)[0]
        return new | _interweave(subkey(key, "centred"), weights, spread, rows.reshape(-1, size, size))

    def estimates(self, parameters: Values, labels: Labels, data: Sequences) -> Iterator[Estimate]:
        """The transitions are those at the covariates' means. The log odds of staying are 0."""
        axes, others = ("phase", "to_phase"), 1 - np.eye(self.num_phases)
        weights = np.where(others[..., None], parameters["weights"], 0)
        typical = _MEAN * others + _OF_INTERCEPTS * weights[..., 0]
        yield Estimate("first_phase", axes[:1], parameters["first"])
        yield Estimate("transition", axes, jax.nn.softmax(typical))
        if self.covariates:
            slopes = _OF_SLOPES * weights[..., 1:] / np.asarray(self.input_scale)
            names = Inputs.of(data, self.covariates).names(0)
            yield Estimate("transition_intercept", axes, typical - slopes @ np.asarray(self.input_mean))
            yield Estimate("transition_coefficients", axes, slopes, inputs=names)
        if self.num_groups > 1:
            own = typical + others * parameters["spread"] * parameters["effects"][:-1]
            yield Estimate("transition_spread", (), abs(parameters["spread"]))
            yield Estimate("group_transition", ("group", *axes), jax.nn.softmax(own))


def _interweave(key: PRNGKeyArray, weights: Array, spread: Array, effects: Array) -> Values:
    """Return the intercepts and the spread drawn anew with every group's log odds held (Yu and Meng 2011).

    Where the groups have much data, steps that hold their effects can hardly move either.
    """
    noise, ratio = normal(key, (len(effects) + 1, *effects.shape[1:])), _OF_INTERCEPTS / spread
    precision = 1 + len(effects) * ratio**2
    shift = (ratio * effects.sum(0) - weights[..., 0]) / precision + noise[0] / jnp.sqrt(precision)
    effects -= ratio * shift
    factor = jnp.sqrt((effects**2).sum() / (noise[1:].ravel()[1:] ** 2).sum())
    factor = jnp.where(accepts(subkey(key, "accept"), spread**2 * (1 - factor**2) / 2), factor, 1)
    return {"weights": weights.at[..., 0].add(shift), "spread": spread * factor, "effects": effects / factor}
