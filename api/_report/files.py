"""A run's pages and figures, as the content of their files."""

from collections.abc import Callable
from typing import Any

from gazezoo._report.figures import FigureFiles
from gazezoo._report.trials import trials_report
from gazezoo._run_folder import REPORT, TRIALS


def pages(
    report: Callable[..., str], result: Any, figures: str | None, **options: Any
) -> Callable[[], dict[str, bytes]]:
    """Return a function that draws them, by name. A wrong format of the `figures` is refused at once."""
    files = None if figures is None else FigureFiles(figures)

    def draw() -> dict[str, bytes]:
        texts = {REPORT: report(result, files=files, **options), TRIALS: trials_report(result, files)}
        return {name: text.encode() for name, text in texts.items()} | (files.content if files else {})

    return draw
