"""Where commands write."""

from gazezoo._console import progress_bar, stderr, stdout

__all__ = ["progress_bar", "stderr", "stdout"]
