"""What differs on Windows, imitated here, and other ways in which a command may end badly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gazezoo import InputError
from gazezoo._checkpoints import _stored
from gazezoo._phases.config import read_config
from gazezoo.features import _whole_file
from support import exports
from support.exports import put, table


def program(*arguments, before="", cwd, **environment):
    code = f"{before}\nfrom gazezoo._cli.main import main\nmain()"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True)


def test_patterns_reach_the_readers_unexpanded(monkeypatch):
    from gazezoo._cli import main

    given = {}
    monkeypatch.setattr(main, "app", lambda **options: given.update(options))
    main.main()
    assert given == {"windows_expand_args": False}


def test_letters_that_a_redirected_stream_lacks_are_escaped(tmp_path):
    put(tmp_path / "p1.csv", table("start_ms|end_ms|word", exports.SENTENCE))
    result = program("words", "p1.csv", "--out", "słowa.csv", cwd=tmp_path, PYTHONIOENCODING="cp1252")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, rb"Wrote s\u0142owa.csv.")


@pytest.mark.parametrize("refusals", [2, 99])
def test_a_locked_file_is_waited_for_and_then_named(refusals, tmp_path, monkeypatch):
    path, replace, tries = put(tmp_path / "steps.csv", "old"), Path.replace, iter(range(99))

    def locked(draft, target):
        if next(tries) < refusals:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    def write():
        with _whole_file.whole_file(path, "Make room.") as file:
            file.write(b"new")

    monkeypatch.setattr(Path, "replace", locked)
    monkeypatch.setattr(_whole_file.time, "sleep", lambda seconds: None)
    if refusals == 2:
        write()
    else:
        with pytest.raises(InputError, match="open in another program"):
            write()
    assert [one.read_text() for one in tmp_path.iterdir()] == ["new" if refusals == 2 else "old"]


def test_a_wrong_column_is_refused_before_jax_loads(tmp_path):
    put(tmp_path / "f.csv", table("duration_ms|x|y", [(200, 1, 2)]))
    arguments = "phases", "--fixations", "f.csv", "--columns", "x=wrong", "--out", "run"
    result = program(*arguments, before="import sys; sys.modules['jax'] = None", cwd=tmp_path)
    assert result.returncode == 2
    assert b"wrong" in result.stderr


def test_a_config_of_endless_brackets_gets_a_message(tmp_path):
    with pytest.raises(InputError, match="too deeply"):
        read_config(put(tmp_path / "deep.toml", "[model]\nkeywords = " + "[" * 5000))


def test_a_damaged_checkpoint_gives_way_to_a_whole_run(saved_runs, tmp_path):
    from gazezoo._run_folder import CHECKPOINT, MODEL

    put(tmp_path / CHECKPOINT, b"PK\x03\x04 cut off")
    with pytest.raises(InputError, match="delete it to start again"):
        _stored(tmp_path, "phases")
    put(tmp_path / MODEL, (saved_runs / "phases" / MODEL).read_bytes())
    with pytest.warns(UserWarning, match=r"goes on from its model.zip"):
        assert _stored(tmp_path, "phases")
