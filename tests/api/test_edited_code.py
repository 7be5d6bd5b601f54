"""A stored run is not taken for that of a model whose code has been edited since. Nothing here samples."""

import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import gazezoo
from gazezoo import InputError
from gazezoo._archive import read_archive, write_archive
from gazezoo._archive.description import describe_object
from gazezoo._checkpoints import DENSITIES, Checkpoints
from gazezoo._fit.own_code import own_densities
from gazezoo.models import (
    NumPyroFamily,
    Observed,
    PhaseProcess,
    Poisson,
    Sequences,
    States,
    StickyHMM,
    Stream,
    compose,
)

# Each stands for a number that is written inside a method.
CODE = {
    "sd": 3.0,
    "low": 0.0,
    "freedom": 4.0,
    "stay": 1.0,
    "odds": 1.0,
    "scale": 5.0,
    "shape": 0.0,
    "more": 0,
}
COUNTS = np.random.default_rng(0).poisson(5, (20, 500, 1))
DATA = Sequences.from_arrays(COUNTS, columns={"pupil": COUNTS / 5, "speed": COUNTS / 2})


class Pupil(Stream):
    def priors(self):
        mean, low = dist.Normal(0, CODE["sd"]).expand([self.num_phases]), CODE["low"]
        return {"mean": mean, "noise": dist.Uniform(low, low + 2)} | ({"drift": mean} if CODE["more"] else {})

    def distribution(self, values, phase, inputs):
        return dist.StudentT(CODE["freedom"], values["mean"][phase], values["noise"])


class Sticky(PhaseProcess):
    def priors(self):
        return {"stay": dist.Normal(CODE["stay"], 2)}

    def transition_logits(self, values, inputs):
        return CODE["odds"] * values["stay"] * jnp.eye(self.num_phases + 1, self.num_phases, -1)


class Heavy(NumPyroFamily):
    def priors(self):
        return {"loc": dist.Normal(0, CODE["scale"])}

    def distribution(self, loc):
        return dist.Laplace(loc, 1.0)


class Counts(Poisson):
    def log_marginal(self, statistics):
        return Poisson(self.prior_shape + CODE["shape"], self.prior_rate).log_marginal(statistics)


class Reached(Exception):
    """The checkpoint was accepted, or there was none."""


@pytest.fixture
def fit(monkeypatch, tmp_path):
    """A call of `gazezoo.fit` that writes a checkpoint, and stops where the sampling would start."""

    def stop(checkpoints, find=Checkpoints.earlier):
        earlier = find(checkpoints)
        checkpoints.offer(lambda: {"done": 1})
        raise Reached("afresh" if earlier is None else "resumed")

    gaze = States(Counts(jnp.ones(1), jnp.ones(1)), mixtures=False)
    model = compose(DATA, phases=Sticky(2), gaze=gaze, pupil=Pupil(), speed=Observed(Heavy()))

    def call():
        with pytest.raises(Reached) as caught:
            gazezoo.fit(model, DATA, checkpoint=tmp_path)
        return str(caught.value)

    monkeypatch.setattr(Checkpoints, "earlier", stop)
    return call


def test_an_edit_of_any_prior_or_density_is_refused_and_named(fit, monkeypatch):
    assert fit() == "afresh"
    for name, value, term in (
        ("sd", 2.5, "the prior of pupil.mean"),
        ("low", 0.5, "the prior of pupil.noise"),
        ("more", 1, "the prior of pupil.drift"),
        ("freedom", 5.0, "the density of pupil"),
        ("stay", 1.5, "the prior of phases.stay"),
        ("odds", 2.0, "the density of phases"),
        ("scale", 4.0, "the prior or the density of speed"),
        ("shape", 1.0, "the prior or the density of the emissions"),
    ):
        with monkeypatch.context() as patch:
            patch.setitem(CODE, name, value)
            with pytest.raises(InputError, match=f"other code: {term} has changed"):
                fit()
    assert fit() == "resumed"


def test_neither_another_devices_rounding_nor_an_older_checkpoint_is_refused(fit, tmp_path):
    fit()
    content = read_archive(path := tmp_path / "checkpoint.zip", {"fit": dict})
    terms = content["identity"][DENSITIES]
    assert all(np.isfinite(values).all() for values in terms.values())
    # About a thousand times the rounding of float32.
    content["identity"][DENSITIES] = {name: values * (1 + 1e-4) + 1e-4 for name, values in terms.items()}
    write_archive(path, "fit", content)
    assert fit() == "resumed"
    del content["identity"][DENSITIES]
    write_archive(path, "fit", content)
    assert fit() == "resumed"


def test_no_change_to_a_built_in_part_can_be_taken_for_an_edit():
    assert own_densities(StickyHMM.for_data(DATA), DATA) == {}


def test_a_saved_run_is_not_opened_with_an_edited_model(tmp_path, monkeypatch):
    path = shutil.copy(Path(__file__).parents[1] / "fixtures/fit-format-2/model.zip", tmp_path / "model.zip")
    data, content = gazezoo.load(path).data, read_archive(path, {"fit": dict})
    model = compose(data, phases=Sticky(2), gaze=States(mixtures=False))
    content["model"], content["identity"][DENSITIES] = describe_object(model), own_densities(model, data)
    write_archive(path, "fit", content)
    assert gazezoo.load(path, model=model).model is model
    monkeypatch.setitem(CODE, "stay", 2.0)
    with pytest.raises(InputError, match=r"differ in the prior of phases\.stay"):
        gazezoo.load(path, model=model)
