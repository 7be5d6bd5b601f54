"""A run's pages and figures, as the content of their files."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from gazezoo._report.figures import FILES, FigureFiles
from gazezoo._report.trials import trials_report
from gazezoo._run_folder import REPORT, TRIALS


def pages(
    report: Callable[..., str], result: Any, figures: str | None, **options: Any
) -> Callable[[], dict[str, bytes]]:
    """Return a function that draws them, by name. A wrong format of the `figures` is refused at once."""
    files = None if figures is None else FigureFiles(figures)

    def draw() -> dict[str, bytes]:
        context = copy_context()
        context.run(FILES.set, files)
        texts = {REPORT: context.run(report, result, **options)}
        texts[TRIALS] = context.run(trials_report, result, options.get("sections", ()))
        return {name: text.encode() for name, text in texts.items()} | (files.content if files else {})

    return draw
