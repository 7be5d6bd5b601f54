"""What a fit, its report and its folder ask of an analysis."""

from dataclasses import fields
from typing import Any, ClassVar, Self

import polars as pl

from gazezoo._fit.result import FitResult


class Section:
    """The result of an analysis, as a dataclass of tables and plain values.

    Its part of the report is `section.html` in its own folder, which gets it as `section`.

    Attributes:
        key: Its name in `Fit.save`, on a loaded `Fit`, in `summary.json` and in a stored run.
        title: That of its part of the report.
        leads: Whether its verdict belongs on the report's first screen.
        headlines: The keys of its `summary`, if it has one, that also stand at the top of `summary.json`.
        stems: The attributes that are written as tables, by the stems of their files.
    """

    key: ClassVar[str]
    title: ClassVar[str]
    leads: ClassVar[bool] = True
    headlines: ClassVar[tuple[str, ...]] = ()
    stems: ClassVar[dict[str, str]] = {}

    @property
    def verdict(self) -> str:
        """The finding, in plain sentences."""
        raise NotImplementedError

    def tables(self) -> dict[str, pl.DataFrame]:
        """Return its tables, by the stems of their files."""
        return {stem: getattr(self, name) for stem, name in self.stems.items()}

    def results(self) -> dict[str, Any]:
        """Return its entries of `summary.json`."""
        summary = getattr(self, "summary", {})
        own = {self.key: summary | {"verdict": self.verdict}} if summary else {}
        return own | {name: summary[name] for name in self.headlines}

    def methods(self) -> str:
        """Return its sentences of the report's methods."""
        return ""

    def belongs_to(self, fit: FitResult) -> bool:
        """Return whether it can be an analysis of this fit."""
        return True

    def pack(self) -> dict[str, Any]:
        """Return it as plain values. Their names are the stored format."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def unpack(cls, plain: dict[str, Any], fit: FitResult) -> Self:
        """Return it from those values."""
        return cls(**plain)
