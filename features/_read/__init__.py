"""Readers: files and frames to tidy tables."""

from gazezoo.features._read.tidy import read_fixations, read_labels, read_words

__all__ = ["read_fixations", "read_labels", "read_words"]
