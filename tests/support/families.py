"""Emission families as a user would write them, with nothing private."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from numpyro import distributions

from gazezoo.models import CentredFamily, Family


class Poisson(Family):
    """Counts, with a Gamma prior on each component's rate."""

    shape: float = 2.0
    rate: float = 0.4

    def statistics(self, point):
        return {"size": 1.0, "total": point[0], "log_factorials": gammaln(point[0] + 1)}

    def log_marginal(self, statistics):
        shape, rate = self.shape + statistics["total"], self.rate + statistics["size"]
        prior = self.shape * jnp.log(self.rate) - gammaln(self.shape)
        return prior + gammaln(shape) - shape * jnp.log(rate) - statistics["log_factorials"]

    def draw(self, key, statistics):
        return jax.random.gamma(key, self.shape + statistics["total"]) / (self.rate + statistics["size"])

    def log_density(self, component, point):
        return jax.scipy.stats.poisson.logpmf(point[0], component)

    def simulate(self, key, component):
        return jax.random.poisson(key, component, (1,))


class UnitNormal(CentredFamily):
    """centre ~ N(0, 2), mean ~ N(centre, 1), point ~ N(mean, 1)."""

    def statistics(self, point):
        return jnp.array([1.0, point[0], point[0] ** 2])

    def log_marginal(self, statistics, centre):
        size, total, squares = statistics
        misfit = squares + centre**2 - (total + centre) ** 2 / (size + 1)
        return -(misfit + jnp.log1p(size) + size * jnp.log(2 * jnp.pi)) / 2

    def draw(self, key, statistics, centre):
        size, total, _ = statistics
        return (total + centre) / (size + 1) + jax.random.normal(key) / jnp.sqrt(size + 1)

    def log_density(self, component, point):
        return jax.scipy.stats.norm.logpdf(point[0], component)

    def simulate(self, key, component):
        return component + jax.random.normal(key, (1,))

    def centre_prior(self):
        return distributions.Normal(0.0, 2.0)

    def centre_proposal(self, statistics, members):
        size, total, _ = jnp.where(members[:, None], statistics, 0).sum(0)
        return distributions.Normal(total / (size + 1), 1.5)
