"""The three models that the manual adds, read from its pages."""

import ast
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def _blocks(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```$", (DOCS / page).read_text(encoding="utf-8"))


_TUTORIAL = re.sub(r"verdict = (.*)\nprint.*\nverdict", r"\1", "\n".join(_blocks("tutorials/compose.md")))
_FITTED = [one for one in (_TUTORIAL, *_blocks("how-to/add-a-model.md")) if "def assemble" in one]
EXAMPLES = {re.search(r"class (\w+)", one)[1]: one for one in _FITTED}


def _defined(name):
    tree, names = ast.parse(EXAMPLES[name]), {"__name__": __name__}
    tree.body = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef)]
    exec(compile(tree, name, "exec"), names)
    return names[name]


Pupil, Prompted, Cycle = map(_defined, ("Pupil", "Prompted", "Cycle"))
