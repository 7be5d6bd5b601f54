"""`Fit`: what `gazezoo.fit` returns."""

from dataclasses import dataclass

from gazezoo._fit.result import FitResult


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(FitResult):
    pass
