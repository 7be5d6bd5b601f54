"""A generalised linear model in each state."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpyro import distributions

from gazezoo.models import Autoregressive, InputError, Inputs, NumPyroFamily, Sequences
from gazezoo.models._base.newton import newton_steps
from gazezoo.models._families.family import Family, Members, Point, Scalar, require_values
from gazezoo.models._families.inputs import as_names
from gazezoo.models._families.numpyro_family import Named
from gazezoo.models._families.poisson import log_poisson
from gazezoo.models._families.scales import covariate_scales, typical_points
from gazezoo.models.toolkit.checks import require_choice, require_count, require_number

_MOST_CATEGORIES = 100


class Regression(NumPyroFamily):
    """Each state has an `intercept` and `coefficients` on the covariates, as in a GLM-HMM.

    They give the log odds of a 1, the log of a rate, or the log odds of each category against category 0.
    The intercept at the covariates' means is N(0, prior_scale), or for a rate lies around the log of the
    mean count. A coefficient is N(0, prior_scale) for a standard deviation of its covariate. All of a
    state's weights move together, by exact Metropolis steps from Newton's method.

    Examples:
        >>> Regression("bernoulli", ["contrast"]).inputs()
        Inputs(lags=0, columns={'contrast': 1})

    Attributes:
        response: "bernoulli", "categorical", "poisson" or "gaussian". A model makes the last an
            `Autoregressive` of order 0, which has a conjugate prior.
        covariates: Names of columns of the data.
        prior_scale: The priors' standard deviation.
        num_categories: By default, as many as the data show.
    """

    response: str = eqx.field(static=True)
    covariates: tuple[str, ...] = eqx.field(static=True, converter=as_names)
    prior_scale: Float[ArrayLike, ""] = eqx.field(default=2.5, kw_only=True)
    num_categories: int | None = eqx.field(static=True, default=None, kw_only=True)
    # `for_channel` sets the rest.
    widths: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    intercept_mean: Any = eqx.field(default=0.0, kw_only=True)
    input_mean: Any = eqx.field(default=0.0, kw_only=True)
    input_scale: Any = eqx.field(default=1.0, kw_only=True)

    def __check_init__(self) -> None:
        require_choice("response", self.response, ("bernoulli", "categorical", "poisson", "gaussian"))
        require_number("prior_scale", self.prior_scale)
        if self.num_categories is not None and self.response != "categorical":
            raise InputError(f"num_categories is not a setting of a {self.response} Regression.")
        if self.response == "gaussian" and self.prior_scale != Regression.prior_scale:
            raise InputError("A Gaussian Regression has no prior_scale. Use Autoregressive, with order=0.")
        if not self.covariates:
            raise InputError(f"A Regression needs covariates. Without them, use emissions={self.response!r}.")

    def for_channel(self, data: Sequences, channel: str) -> Family:
        mean, scale = covariate_scales(data, self.covariates)
        if self.response == "gaussian":
            return Autoregressive.for_data(data, order=0, covariates=self.covariates, channel=channel)
        level, size = np.log(typical_points(data, channel).mean(0).clip(min=1e-3)), None
        if self.response == "categorical":
            largest = np.nanmax(np.asarray(data.channels[channel].values), initial=1)
            size, level = self.num_categories or min(int(largest) + 1, _MOST_CATEGORIES), np.zeros(())
        level = jnp.asarray(level * (self.response == "poisson"), float)
        widths = tuple(Inputs.of(data, self.covariates).columns.values())
        own: dict[str, Any] = {"widths": widths, "num_categories": size}
        return replace(self, intercept_mean=level, input_mean=mean, input_scale=scale, **own)

    def inputs(self) -> Inputs:
        return Inputs(columns=dict(zip_longest(self.covariates, self.widths, fillvalue=1)))  # type: ignore[arg-type]

    def priors(self) -> Mapping[str, distributions.Distribution]:
        """The weights are in units of their prior. Each row has an intercept, and then the coefficients."""
        size = np.size(self.intercept_mean)
        if self.num_categories is not None:
            size = require_count("num_categories", self.num_categories, 2) - 1
        return {"weights": distributions.Normal().expand((size, 1 + self.inputs().size(0)))}

    def _natural(self, weights: Float[Array, "*batch outputs 1+inputs"]) -> Named:
        slopes = self.prior_scale * weights[..., 1:] / self.input_scale
        at_mean = self.intercept_mean + self.prior_scale * weights[..., 0]
        return {"intercept": at_mean - (slopes * self.input_mean).sum(-1), "coefficients": slopes}

    def _component(self, centre: Array) -> Named:
        return self._natural(centre.reshape(self.priors()["weights"].shape()))

    def numpyro_prior(self, shape: tuple[int, int]) -> Named:
        return self._natural(super().numpyro_prior(shape)["weights"])

    def log_centre_prior(self, centre: Array) -> Scalar:
        return jax.scipy.stats.norm.logpdf(centre).sum()

    def _predictor(self, intercept: Array, coefficients: Array, inputs: Array) -> Array:
        if self.response == "gaussian":
            raise InputError("Give a Gaussian Regression to a model as its emissions, or in a dict of parts.")
        predictor = intercept + (coefficients * inputs).sum(-1)
        return jnp.append(0, predictor) if self.response == "categorical" else predictor

    def distribution(self, **parameters: Any) -> distributions.Distribution:
        predictor = self._predictor(**parameters)
        if self.response == "poisson":
            return distributions.Poisson(jnp.exp(predictor))
        return getattr(distributions, self.response.title())(logits=predictor)

    def log_density(self, component: Named, point: Point) -> Scalar:
        """Written out, since the second derivatives of NumPyro's are wrong at log odds of 0."""
        point, inputs = self.inputs().split(point)
        predictor = self._predictor(**component, inputs=inputs)
        if self.response == "categorical":
            return jax.nn.log_softmax(predictor)[point[0].astype(jnp.int32)]
        if self.response == "poisson":
            return log_poisson(point, jnp.exp(predictor)).sum()
        return jax.nn.log_sigmoid((2 * point - 1) * predictor).sum()

    def check(self, points: Float[np.ndarray, "n features"]) -> None:
        limit = np.inf if self.response == "poisson" else self.num_categories or 2
        wanted = f"A {self.response} Regression needs whole numbers from 0 to {limit - 1}"
        require_values(wanted, points, (points == abs(points.round())) & (points < limit))
        super().check(points)

    def starting_centre(self, key: PRNGKeyArray, statistics: Any) -> Array:
        return jnp.zeros_like(self.draw_centre(key))

    def move_centres(self, key: PRNGKeyArray, centres: Array, members: Members) -> Array:
        return newton_steps(key, centres, self.log_unsummarised, *members)

    def proposal_coordinates(self, points: Float[Array, "n row"]) -> Float[Array, "n coordinates"]:
        """The slope of each point's log density in the weights, at the prior's mean."""
        slope = partial(jax.grad(self.log_unsummarised), self.starting_centre(jax.random.key(0), None))
        return jnp.asarray(jax.vmap(slope)(points))
