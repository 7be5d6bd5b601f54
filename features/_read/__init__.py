"""Readers: files and frames to tidy tables.

An `InputFile` is one input, and `registry` finds its format among the modules of `formats`. `gaze`, `speech`
and `labels` do what is the same for every format.
"""

from gazezoo.features._read.readers import read_fixations, read_labels, read_samples, read_words

__all__ = ["read_fixations", "read_labels", "read_samples", "read_words"]
