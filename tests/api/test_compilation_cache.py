"""The commands' cache of compiled programs, in homes made for the test."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from gazezoo import _cache as cache


@pytest.fixture
def variables(monkeypatch, tmp_path):
    """The environment of a process that has not loaded JAX."""
    found = {}
    monkeypatch.setattr(cache, "os", SimpleNamespace(environ=found))
    monkeypatch.setattr(cache, "sys", SimpleNamespace(modules={}))
    monkeypatch.setattr(cache, "user_cache_path", lambda name, appauthor: tmp_path / name)
    return found


def test_a_command_that_samples_keeps_its_compilations_within_a_bound(tmp_path):
    code = """
from gazezoo._cli.main import app
app(["phases", "--help"], standalone_mode=False)
import jax
jax.jit(lambda x: x + 1)(1.0)
assert jax.config.jax_compilation_cache_max_size == 256 * 2**20
"""
    home = {"HOME": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    subprocess.run([sys.executable, "-W", "error", "-c", code], env=home, check=True)
    assert list(tmp_path.glob("**/gazezoo/compiled/jit_*"))


@pytest.mark.parametrize(
    "given",
    [
        {"JAX_ENABLE_COMPILATION_CACHE": "False"},
        {"JAX_COMPILATION_CACHE_DIR": "mine"},
        {"JAX_COMPILATION_CACHE_DIR": ""},
    ],
)
def test_the_users_own_choice_is_left_alone(variables, tmp_path, given):
    variables.update(given)
    cache.keep_compilations_of_a_command()
    assert variables == given
    assert not list(tmp_path.iterdir())


def test_a_program_that_has_loaded_jax_is_left_alone(variables, tmp_path):
    cache.sys.modules["jax"] = None
    cache.keep_compilations_of_a_command()
    assert not variables
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_means_no_cache(variables, tmp_path):
    (tmp_path / "gazezoo").touch()
    cache.keep_compilations_of_a_command()
    assert not variables


def test_one_call_turns_the_cache_on_in_a_program_that_has_compiled_already(tmp_path):
    code = """
import gazezoo, jax
jax.jit(lambda x: x + 1)(1.0)
folder = gazezoo.keep_compilations()
assert not list(folder.glob("jit_*"))
jax.jit(lambda x: x + 2)(1.0)
assert list(folder.glob("jit_*")) and jax.config.jax_compilation_cache_max_size == 256 * 2**20
"""
    home = {"HOME": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    subprocess.run([sys.executable, "-W", "error", "-c", code], env=home, check=True)
