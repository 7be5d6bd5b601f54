"""Files to tidy tables, and tables to model arrays."""

from gazezoo.features._align import align
from gazezoo.features._read import read_fixations, read_labels, read_samples, read_words
from gazezoo.features._scanpath_events import EventSource

__all__ = ["EventSource", "align", "read_fixations", "read_labels", "read_samples", "read_words"]
