"""Run tutorials in empty folders. With --write, put what they print and draw into the manual.

A `text` block holds the output of the block before it. A figure NAME-PLOT.svg is the run's PLOT.svg.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_BLOCK = re.compile(r"(?ms)^```(bash|python)\n(.*?)^```\n(\n```text\n.*?^```\n)?")


def run(page, write):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}

    def execute(block):
        kind, code, shown = block.groups()
        if kind == "bash":
            done = subprocess.run(
                ["sh", "-ec", code], env=os.environ | path, stdout=subprocess.PIPE, check=True
            )
            output = done.stdout.decode()
        else:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, str(page), "exec"), names)
            output = printed.getvalue()
        return f"```{kind}\n{code}```\n" + (f"\n```text\n{output.strip()}\n```\n" if shown else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        new = _BLOCK.sub(execute, text)
        for link, plot in re.findall(r"\]\((\.\./figures/[\w-]+-(\w+\.svg))\)", text):
            (drawn,) = Path().glob(f"**/figures/{plot}")
            if write:
                shutil.copyfile(drawn, page.parent / link)
    if write:
        page.write_text(new, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if name != "--write":
            run(Path(name).resolve(), "--write" in sys.argv)
