"""What the last release did, kept in tests/fixtures/released.

At a release, run the tests with GAZEZOO_RECORD=1 to pin what it adds. A pin is never changed to make a
test pass, unless the old result was wrong.
"""

import json
import os
import re
from pathlib import Path

import polars as pl

FOLDER = Path(__file__).parents[1] / "fixtures" / "released"


def released(name, present):
    """The released counterpart of a dict of plain values."""
    path = FOLDER / f"{name}.json"
    if os.environ.get("GAZEZOO_RECORD"):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(present.items()))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return json.loads(path.read_text())


def require_released_columns_and_keys(kind, run):
    """Numbers in a name, as in share_state_2, may differ."""
    names = {path.name: pl.read_csv(path, n_rows=0).columns for path in Path(run).glob("*.csv")}
    names["summary.json"] = json.loads((Path(run) / "summary.json").read_text())
    present = {file: sorted({re.sub(r"\d+", "#", name) for name in found}) for file, found in names.items()}
    for file, old in released(f"{kind}-files", present).items():
        assert set(old) <= set(present[file]), file
