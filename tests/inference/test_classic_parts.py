"""The processes and families of the classic models: their laws, and their samplers in the kit."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from gazezoo._fit.paths import best_path
from gazezoo.inference import Beam
from gazezoo.inference.testing import family_test, invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import (
    HMM,
    HSMM,
    Bernoulli,
    FiniteStates,
    Gamma,
    LogisticPhases,
    Observed,
    PhaseProcess,
    Product,
    Regression,
    SemiMarkovPhases,
    Sequences,
    compose,
)
from gazezoo.models._base.newton import newton_steps
from gazezoo.models._families.gamma import Lengths
from gazezoo.models._phases import logistic
from gazezoo.models._phases.visits import Visits

slow, long = pytest.mark.slow, pytest.mark.long
ONE = jnp.ones(1)
VISITS = {
    "first": jnp.array([0.2, 0.5, 0.3]),
    "next": jnp.array([[9.0, 1, 3], [2, 9, 2], [4, 1, 9]]),
    "stay": jnp.array([0.6, 0.2, 0.4]),
    "length_shape": jnp.array([0.5, 3.2, 12.0]),
}


def test_semi_markov_lengths_are_negative_binomial_and_the_last_is_cut_short():
    """The density from the lengths, and the chain over nodes that draws the phases, are one law."""
    process, visits, lengths = SemiMarkovPhases(3), np.array([1, 0, 2, 1]), np.array([2, 1, 9, 3])
    data, phase = Sequences.from_arrays(np.zeros((1, 15, 1))), jnp.asarray(np.repeat(visits, lengths))
    law = stats.nbinom(np.array([1, 4, 12])[visits], 1 - np.asarray(VISITS["stay"], float)[visits])
    expected = (
        np.log(0.5 * 0.5 * 0.75 * 0.2) + law.logpmf(lengths - 1)[:-1].sum() + law.logsf(lengths - 2)[-1]
    )
    for method in (SemiMarkovPhases.log_probability, PhaseProcess.log_probability):
        assert jax.jit(method)(process, VISITS, phase, data) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_with_explicit_lengths_is_the_best_of_all(seed):
    rng, steps = np.random.default_rng(seed), 7
    table = np.where(np.eye(4, 3, -1), -np.inf, np.log(rng.random((4, 3))))
    law, evidence = stats.nbinom([1, 3, 8], rng.uniform(0.4, 0.9, 3)), rng.normal(size=(steps, 3))
    whole, last = law.logpmf(np.c_[:steps]), law.logsf(np.c_[:steps] - 1)

    def score(path):
        states, stays = np.array([(k, len([*run]) - 1) for k, run in itertools.groupby(path)]).T
        lengths = whole[stays, states][:-1].sum() + last[stays[-1], states[-1]]
        return (
            evidence[range(steps), path].sum() + table[np.append(0, states[:-1] + 1), states].sum() + lengths
        )

    best = max(itertools.product(range(3), repeat=steps), key=score)
    assert tuple(best_path(table[None], np.zeros(steps, int), evidence, whole, last)) == best


def test_the_gamma_density_has_a_mass_at_zero():
    component, points = Lengths(3 * ONE, 4 * ONE, 0.1 * ONE), np.array([0, 1e-3, 2, 40])
    found = jax.jit(jax.vmap(Gamma(ONE, ONE).log_density, (None, 0)))(component, points[:, None])
    expected = np.log(0.9) + stats.gamma(9 / 16, scale=16 / 3).logpdf(points[1:])
    np.testing.assert_allclose(found, [np.log(0.1), *expected], rtol=1e-4)


def test_newton_steps_reach_a_distant_mode_and_then_keep_moving():
    """Plain Newton proposals would stay for ever at the start, from which the mode is 400 deviations away."""
    counts, block = np.random.default_rng(0).poisson(20, 10_000).astype(float), jnp.zeros(10_000, int)

    def step(now, key):
        given = counts, block, lambda x: x.sum(0)[None]
        return (newton_steps(key, now, lambda w, y: (y * w - jnp.exp(w)).sum(), *given),) * 2

    draws = jax.lax.scan(step, -jnp.ones((1, 1)), jax.random.split(jax.random.key(0), 220))[1][20:].ravel()
    error = counts.sum() ** -0.5
    assert draws.mean() == pytest.approx(np.log(counts.mean()), abs=0.4 * error)
    assert draws.std() == pytest.approx(error, rel=0.25)


class UnseenOnes(Bernoulli):
    def draw(self, key, statistics):
        return super().draw(key, statistics * jnp.array([0, 1]))


class UnseenZeros(Gamma):
    def draw(self, key, statistics, centre=None):
        return super().draw(key, statistics._replace(zeros=0 * statistics.zeros), centre)


class CountedTwice(Regression):
    def move_centres(self, key, centres, members):
        return super().move_centres(key, centres, members._replace(total=lambda x: 2 * members.total(x)))


def regressions(kind):
    return [kind("bernoulli", ["x"]), kind("categorical", ["x"], num_categories=3), kind("poisson", ["x"])]


def product(*parts):
    return Product(**{f"part_{at}": (part, at) for at, part in enumerate(parts)})


@slow
def test_the_conjugate_families_pass_the_kit():
    family_test(product(Bernoulli(ONE, ONE), Gamma(ONE, 2 * ONE)), 2).check()


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(UnseenOnes(ONE, ONE), marks=slow),
        pytest.param(UnseenZeros(ONE, 2 * ONE), marks=slow),
        *(pytest.param(x, marks=long if at else slow) for at, x in enumerate(regressions(CountedTwice))),
    ],
    ids=["Bernoulli", "gamma", "Bernoulli regression", "categorical regression", "Poisson regression"],
)
def test_the_kit_catches_an_error_in_each_family(family):
    assert family_test(family).worst > LIMIT


def with_rows_of_nan(width, groups=False):
    """As `gazezoo.fit` keeps missing steps. The kit itself takes every third step of a full channel away."""
    like = tiny_layout(width, columns={"x": 1}, groups=groups)
    return like.with_values(gaze=jnp.asarray(like.gaze).at[2].set(jnp.nan).at[4, 0].set(jnp.nan))


def verdict(model, like, **options):
    return invariance_test(Beam(model), model, like, **options)


def people():
    like = with_rows_of_nan(1, groups=True)
    model = HMM.for_data(like, 3, emissions="bernoulli", transition_covariates=["x"])
    return verdict(model, like, num_chains=12_000)


def visits():
    like = with_rows_of_nan(1)
    return verdict(HSMM.for_data(like, 3, emissions="bernoulli"), like)


@slow
def test_transitions_by_covariate_and_person_are_invariant():
    people().check("gaze.process.weights", "gaze.process.effects", "gaze.process.spread", "states")


@slow
def test_a_spread_that_forgets_its_prior_is_caught(plant):
    plant(logistic, "accepts", lambda key, log_ratio: True)
    assert people().worst > LIMIT


@slow
def test_semi_markov_states_are_invariant():
    visits().check("gaze.process.length_shape", "gaze.process.next", "states")


@slow
def test_visits_that_are_taken_to_end_with_their_sequence_are_caught(plant):
    right = Visits._visits
    plant(Visits, "_visits", lambda *given: (*right(*given)[:2], right(*given)[0] < 0))
    assert visits().worst > LIMIT


@slow
def test_a_glm_hmm_of_every_response_is_invariant():
    like = with_rows_of_nan(3)
    verdict(HMM.for_data(like, 2, emissions=product(*regressions(Regression))), like).check("gaze.centres")


@long
@pytest.mark.parametrize(
    "phases", [SemiMarkovPhases(2, 3), LogisticPhases(2, covariates=["x"])], ids=["visits", "driven"]
)
def test_processes_serve_as_the_phases_above_states_that_have_their_own(phases):
    like = tiny_layout(1, columns={"x": 1, "speed": 1}, groups=True)
    gaze = FiniteStates(LogisticPhases(2), "gamma")
    verdict(compose(like, phases=phases, gaze=gaze, speed=Observed()), like).check("sum of phases", "states")


def test_transition_weights_keep_moving_with_several_states_and_covariates():
    """One proposal for a whole row was accepted in under a tenth of the sweeps."""
    rng, names = np.random.default_rng(0), list("abcde")
    labels = jnp.asarray(((rng.random(600) < 0.03) * rng.integers(1, 4, 600)).cumsum() % 4, jnp.int32)
    data = Sequences.from_arrays(columns={name: rng.normal(size=(1, 600)) for name in names})
    process = LogisticPhases(4, covariates=names).bind(data)

    def once(values, key):
        values = process.update(key, values, labels, data)
        return values, values["weights"][..., 0]

    drawn = jax.lax.scan(once, process.placeholder({}), jax.random.split(jax.random.key(0), 100))[1]
    assert (np.diff(drawn[20:], axis=0) != 0).mean(0).min() > 0.2
