"""Estimates never average over switched phases, and a phase whose number has a meaning keeps it."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import gazezoo
from gazezoo._fit.symmetry import phase_classes
from gazezoo.inference import Beam, Draw, Start
from gazezoo.models import Labels, Parameters, Sequences, Stream, compose
from support.saved_runs import refitted

PHASE = np.tile(np.repeat([0, 1, 2], 10), (8, 1))
SHORT = {"num_chains": 2, "num_sweeps": 60, "num_warmup": 40, "progress": False}


class Square(Stream):
    """Its prior was written for three phases."""

    def priors(self):
        return {"mean": dist.Normal(0, 5).expand([3, 3])}

    def means(self, values):
        return values["mean"][:, 0]

    def distribution(self, values, phase, inputs):
        return dist.Normal(self.means(values)[phase], 0.5)


class Contrasts(Square):
    def priors(self):
        return {"mean": dist.Normal(0, 5).expand([self.num_phases - 1])}

    def means(self, values):
        return jnp.append(values["mean"], -values["mean"].sum())


@pytest.mark.parametrize("part", [Square(), Contrasts()], ids=lambda part: type(part).__name__)
def test_estimates_come_from_one_chain_where_parameters_cannot_be_aligned(part):
    data = Sequences.from_arrays(columns={"y": np.random.default_rng(0).normal(4 * PHASE - 4, 0.5)})
    alike = gazezoo.fit(compose(data, phases=3, y=part), data, **SHORT)

    def switch(draw, chain, number):
        """The second chain has its first two phases the other way round."""
        swap, own = np.array([1, 0, 2]) if chain else np.arange(3), draw.parameters.parts
        table, mean = own["phases"]["log_transitions"][np.append(0, swap + 1)][:, swap], own["y"]["mean"]
        parts = {"phases": {"log_transitions": table}, "y": {"mean": mean[swap[: len(mean)]]}}
        return Draw(Parameters(parts, {}), Labels(phase=swap[draw.labels.phase]))

    for fit, is_switched in (alike, False), (refitted(alike, switch), True):
        means = fit.estimates.filter(parameter="y.mean")["estimate"].to_numpy()
        means = part.means({"mean": means.reshape(-1, 3) if len(means) > 2 else means})
        # A mean of 80 values has a standard error of 0.06.
        np.testing.assert_allclose(means[fit.steps["phase"].to_numpy() - 1], 4 * PHASE.ravel() - 4, atol=0.25)
        assert ("The estimates come from one chain" in " ".join(repr(fit).split())) == is_switched
        assert fit.to_arviz().posterior.sizes["chain"] == 2 - is_switched


class Guessing(Stream):
    """Phase 0 guesses, and the others answer rightly."""

    def priors(self):
        return {"lapse": dist.Beta(1, 30)}

    def distribution(self, values, phase, inputs):
        return dist.Bernoulli(jnp.where(phase == 0, 0.5, 1 - values["lapse"]))


def test_a_phase_that_guesses_keeps_its_number_although_it_comes_last():
    guesses = np.tile(np.arange(60) >= 30, (8, 1))
    right = np.random.default_rng(0).random(guesses.shape) < np.where(guesses, 0.5, 0.98)
    data = Sequences.from_arrays(columns={"right": right})
    kernel = partial(Beam, start=Start(phases_by="random"))
    fit = gazezoo.fit(
        compose(data, phases=2, right=Guessing()),
        data,
        kernel=kernel,
        **SHORT | {"num_sweeps": 200, "num_warmup": 150},
    )
    assert ((fit.steps["phase"] == 1).to_numpy() == guesses.ravel()).mean() > 0.85

    # Of three phases, the two that do not guess can still trade places.
    labels = Labels(phase=np.arange(right.size) % 3)
    draw = Draw(Parameters({"right": {"lapse": np.float32(0.1)}}, {}), labels)
    assert phase_classes(compose(data, phases=3, right=Guessing()), draw, data).tolist() == [0, 1, 1]
