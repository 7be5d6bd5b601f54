"""The manual's examples run, its reference is current, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support.study_files import write_study

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# These go on from the run that the first of them saves.
IN_ONE_FOLDER = "phases", "saved-runs", "prediction"


def examples(page):
    """A page's Python, on the lines where it stands, so that a traceback points into the page."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", PAGES[page].read_text(encoding="utf-8"))
    return "".join(part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(parts))


ALONE = [(page,) for page in PAGES if examples(page).strip() and page not in IN_ONE_FOLDER]


@pytest.mark.examples
@pytest.mark.parametrize("pages", [IN_ONE_FOLDER, *ALONE], ids="+".join)
def test_the_examples_run(pages, tmp_path, tmp_path_factory, saved_runs):
    write_study(tmp_path, saved_runs)
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp().parent / "jax"))
    settings = {"JAX_NUM_CPU_DEVICES": "4", "MPLBACKEND": "agg", "JAX_COMPILATION_CACHE_DIR": cache}
    for page in pages:
        script = tmp_path / f"examples_of_{page}.py"
        script.write_text(examples(page), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, script], cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        print(done.stdout, done.stderr[-3000:])
        assert done.returncode == 0, f"An example of {PAGES[page].name} failed."
        assert "NOT FROM THE MODEL'S POSTERIOR" not in done.stderr


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))["reference"]()
    assert PAGES["reference"].read_text(encoding="utf-8") == written, "Run make reference."


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(
        r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", PAGES[page].read_text(encoding="utf-8")
    ):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                name,
                anchor,
            )
