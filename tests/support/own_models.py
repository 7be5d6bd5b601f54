"""The three models of the manual's page on adding one, read from that page."""

import ast
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "adding-a-model.md"
_BLOCKS = re.findall(r"(?ms)^```python\n(.*?)^```$", PAGE.read_text(encoding="utf-8"))
EXAMPLES = {re.search(r"class (\w+)", block)[1]: block for block in _BLOCKS}


def _defined(name):
    tree, names = ast.parse(EXAMPLES[name]), {"__name__": __name__}
    tree.body = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef)]
    exec(compile(tree, str(PAGE), "exec"), names)
    return names[name]


Pupil, Prompted, Cycle = map(_defined, ("Pupil", "Prompted", "Cycle"))
