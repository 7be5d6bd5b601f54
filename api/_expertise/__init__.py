"""Telling groups of observers apart by their scanpaths."""
