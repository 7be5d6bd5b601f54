"""The file that holds a stored run, and what brings an older one up to date."""

from gazezoo._archive.file import read_archive, write_archive
from gazezoo._archive.migrations import former_settings, same

__all__ = ["former_settings", "read_archive", "same", "write_archive"]
