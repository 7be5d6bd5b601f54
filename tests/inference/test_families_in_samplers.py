"""The families in the kit and in fits: each is exact, is caught when it is not, and finds the truth."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions
from sklearn.metrics import adjusted_rand_score

from gazezoo.inference import SMS, Beam, BlockedGibbs, run_chains
from gazezoo.inference.testing import family_test, invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import (
    Autoregressive,
    Capacity,
    Gaussian,
    Inputs,
    NestedHMM,
    NumPyroFamily,
    Poisson,
    Product,
    Sequences,
    StickyHMM,
    StudentT,
    VonMises,
)
from support.zoo import with_family

long = pytest.mark.long
ONE = jnp.ones(1)
MOVING = Autoregressive.for_data(tiny_layout(1), coefficient_mean=0.5, coefficient_precision=3, noise_scale=2)
COUNTS, TAILS, ANGLES = Poisson(2 * ONE, 0.4 * ONE), StudentT(0 * ONE, 2 * ONE, ONE), VonMises(4 * ONE)
LIT = tiny_layout(2, columns={"light": 1})
DRIVEN = Autoregressive.for_data(LIT, order=2, covariates=["light"], noise_scale=2, degrees_of_freedom=6)
CONJUGATE = Product(
    move=(MOVING, 2), count=(COUNTS, 0), place=(Gaussian(ONE, jnp.eye(1), jnp.eye(1), 3.0, 0.5), 1)
)
MIXED = Product(move=(MOVING, 2), count=(COUNTS, 0), turn=(ANGLES, 1))
SHARES = NumPyroFamily.of(
    lambda probs: distributions.Multinomial(4, probs), probs=distributions.Dirichlet(jnp.ones(3))
)


class Drifting(NumPyroFamily):
    def inputs(self):
        return Inputs(lags=1)

    def priors(self):
        return {"memory": distributions.Uniform(-1.0, 1.0)}

    def distribution(self, memory, inputs):
        return distributions.Laplace(memory * jnp.nan_to_num(inputs), 1.0)


class Overconfident(Autoregressive):
    def draw(self, key, statistics):
        return super().draw(key, jax.tree.map(lambda x: 2 * x, statistics))


class NoJacobian(StudentT):
    def log_centre_prior(self, centre):
        values = self._component(centre)
        return sum(prior.log_prob(values[name]).sum() for name, prior in self.priors().items())


@pytest.mark.parametrize(
    ("family", "num_features", "is_right"),
    [
        pytest.param(DRIVEN, 2, True, id="autoregressive", marks=long),
        pytest.param(COUNTS, 1, True, id="Poisson", marks=long),
        pytest.param(TAILS, 1, True, id="t"),
        pytest.param(ANGLES, 1, True, id="von Mises", marks=long),
        pytest.param(CONJUGATE, 3, True, id="product"),
        pytest.param(MIXED, 3, True, id="mixed product", marks=long),
        pytest.param(SHARES, 3, True, id="a simplex", marks=long),
        pytest.param(Drifting(), 1, True, id="NumPyro with inputs", marks=long),
        pytest.param(Overconfident(**vars(MOVING)), 1, False, id="points counted twice", marks=long),
        pytest.param(NoJacobian(**vars(TAILS)), 1, False, id="no Jacobian"),
    ],
)
def test_family_test(family, num_features, is_right):
    verdict = family_test(family, num_features)
    assert verdict.passed if is_right else verdict.worst > LIMIT, verdict


def with_gaps():
    like = tiny_layout(3)
    return like.with_values(gaze=jnp.asarray(like.gaze).at[[1, 3, 3, 5], [2, 0, 1, 2]].set(jnp.nan))


@pytest.mark.parametrize(
    ("family", "like", "sampler", "mistaken"),
    [
        pytest.param(
            MIXED,
            with_gaps(),
            Beam,
            lambda f: f.parts["count"].prior_shape,
            id="mixed product",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            CONJUGATE, with_gaps(), SMS, lambda f: f.parts["move"].noise_scale, id="product", marks=long
        ),
        pytest.param(DRIVEN, LIT, Beam, lambda f: f.noise_scale, id="autoregressive", marks=long),
        pytest.param(
            MOVING, tiny_layout(1), SMS, lambda f: f.noise_scale, id="autoregressive SMS", marks=long
        ),
        pytest.param(COUNTS, tiny_layout(1), SMS, lambda f: f.prior_shape, id="Poisson", marks=long),
        pytest.param(TAILS, tiny_layout(1), Beam, lambda f: f.typical_scale, id="t", marks=long),
        pytest.param(
            ANGLES,
            tiny_layout(1),
            BlockedGibbs,
            lambda f: f.typical_concentration,
            id="von Mises",
            marks=long,
        ),
    ],
)
@pytest.mark.optimised
def test_a_sweep_is_invariant_and_one_under_a_wrong_prior_is_caught(family, like, sampler, mistaken):
    settings = {"state_concentration": 0.6, "transition_concentration": 1.5, "state_stickiness": 0.5}
    if sampler is SMS:
        model = NestedHMM.for_data(like, emissions=family, component_concentration=0.5, **settings)
    else:
        model = StickyHMM.for_data(like, emissions=family, learn=(), **settings)
    wrong = with_family(model, eqx.tree_at(mistaken, family, replace_fn=lambda x: 6 * x))
    room = Capacity(states=4 if sampler is BlockedGibbs else 20, components=18)
    found = invariance_test(sampler(model, capacity=room), model, like)
    found.check("states", *found.acceptance)
    assert invariance_test(sampler(wrong, capacity=room), model, like).worst > LIMIT


def simulated():
    """Three states. The first kind of point differs between them in its dynamics alone."""
    rng = np.random.default_rng(0)
    state = (np.arange(200) // 50 + np.arange(6)[:, None]) % 3
    truth = {"autoregressive": [0.9, -0.9, 0], "poisson": [1, 8, 25], "student-t": [0, 5, 10]}
    truth = {name: np.array(x) for name, x in (truth | {"von-mises": [np.pi, -1, 1]}).items()}
    moving, memory = rng.normal(size=state.shape), truth["autoregressive"][state]
    for step in range(1, 200):
        moving[:, step] *= np.sqrt(1 - memory[:, step] ** 2)
        moving[:, step] += memory[:, step] * moving[:, step - 1]
    points = {
        "autoregressive": moving,
        "poisson": rng.poisson(truth["poisson"][state]),
        "student-t": truth["student-t"][state] + rng.standard_t(3, state.shape),
        "von-mises": rng.vonmises(truth["von-mises"][state], 8),
    }
    return state.ravel(), truth, points


STATE, TRUTH, POINTS = simulated()
# Each tolerance is over four standard errors of one draw, for the 400 points of a state.
ESTIMATES = {
    "autoregressive": (lambda one: one.coefficients, 0.3),
    "poisson": (lambda one: one.rate, 1.6),
    "student-t": (lambda one: one["loc"], 0.4),
    "von-mises": (lambda one: one["loc"], 0.12),
}


def last_draw(emissions, points):
    data = Sequences.from_arrays(points, allow_missing=True)
    kernel = Beam(StickyHMM.for_data(data, emissions=emissions))
    *_, last = run_chains(jax.random.key(0), kernel, data, num_chains=1, num_sweeps=500)
    return jax.device_get(last.draws[0])


def check_truth(name, components, state):
    slots, (read, tolerance) = [np.bincount(state[k == STATE]).argmax() for k in range(3)], ESTIMATES[name]
    error = read(components)[slots].ravel() - TRUTH[name]
    assert np.abs(np.angle(np.exp(1j * error)) if name == "von-mises" else error).max() < tolerance
    assert adjusted_rand_score(STATE, state) > 0.7


@long
@pytest.mark.parametrize("name", TRUTH)
def test_a_family_recovers_its_states_and_parameters(name):
    draw = last_draw(name, POINTS[name][..., None])
    check_truth(name, draw.parameters.gaze.components, draw.labels.state)


@long
def test_a_gaussian_does_not_find_states_that_differ_in_their_dynamics():
    assert (
        adjusted_rand_score(STATE, last_draw("gaussian", POINTS["autoregressive"][..., None]).labels.state)
        < 0.4
    )


@long
def test_a_product_recovers_every_part_with_a_third_of_its_points_missing():
    points = np.stack(list(POINTS.values()), -1)
    is_missing = np.random.default_rng(1).random(points.shape) < 1 / 3
    points[is_missing & ~is_missing.all(-1, keepdims=True)] = np.nan
    draw = last_draw({name: (name, at) for at, name in enumerate(POINTS)}, points)
    for name, components in draw.parameters.gaze.components.items():
        check_truth(name, components, draw.labels.state)
