"""Files to tidy tables, and tables to model arrays."""

from typing import TYPE_CHECKING

from gazezoo.features._read import read_fixations, read_labels, read_samples, read_words
from gazezoo.features._scanpath_events import EventSource
from gazezoo.models._lazy import on_first_use

if TYPE_CHECKING:
    from gazezoo.features._align import align
else:  # Reading files does not need JAX.
    __getattr__, __dir__ = on_first_use(__name__, {"_align": ["align"]})

__all__ = ["EventSource", "align", "read_fixations", "read_labels", "read_samples", "read_words"]
