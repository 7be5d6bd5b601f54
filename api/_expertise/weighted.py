"""The weighted classifier on one training set: its sources, and the fit that classifies new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._evaluation.kernels import choose_basis, kernels
from gazezoo._evaluation.machine import Machine, fit_machine
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import FREQUENCIES, NEWCOMERS, stream
from gazezoo._expertise.settings import RIDGE, Settings
from gazezoo.features._histograms import ObserverEvents
from gazezoo.features._row_sources import WHOLE_SCANPATH, Describer, Scanpaths, Source
from gazezoo.inference._rvm.methods import Method
from gazezoo.models._rvm.model import ProbitRVM


class RowData(NamedTuple):
    """All that is known of some rows, before anything is learned from them."""

    paths: Scanpaths
    events: Sequence[ObserverEvents]
    others: Sequence[str]
    tables: Mapping[str, pl.DataFrame]

    @classmethod
    def of(cls, cohort: Cohort, scanpaths: pl.DataFrame) -> Self:
        paths = Scanpaths(cohort.numbered(scanpaths), len(cohort.labels), cohort.trials is not None)
        return cls(paths, cohort.events, cohort.others, cohort.tables)

    def learn(self, train: Int[np.ndarray, " train"], settings: Settings, seed: int) -> Describer:
        return Describer.fresh(
            self.paths, train, stream(seed, FREQUENCIES), settings.holdout_by != "stimulus"
        )

    def sources(self, describer: Describer, tick: Callable[[], None] = lambda: None) -> list[Source]:
        """In the order of `Cohort.source_names`."""
        found = [describer.histogram(events) for events in self.events]
        for name in self.others:
            found.append(WHOLE_SCANPATH[name](describer))
            tick()
        return found + [
            describer.columns(f"table {name}", table.to_numpy()) for name, table in self.tables.items()
        ]


def method_of(settings: Settings, num_classes: int) -> Method | None:
    if settings.method == RIDGE:
        return None
    return Method(settings.method, ProbitRVM(num_classes), num_warmup=100, num_samples=100, thinning=2)


@dataclass(frozen=True)
class Weighted:
    """The procedure that a study evaluated, trained on all its rows."""

    learned: dict[str, Any]
    basis: list[Source]
    machine: Machine

    @classmethod
    def by(
        cls,
        row_data: RowData,
        labels: Int[np.ndarray, " rows"],
        units: Int[np.ndarray, " rows"],
        settings: Settings,
        seed: int,
    ) -> Self:
        describer, classes = row_data.learn(np.arange(len(labels)), settings, seed), int(labels.max()) + 1
        sources, rows = row_data.sources(describer), choose_basis(stream(seed, NEWCOMERS), len(labels))
        basis, method = [source.of(rows) for source in sources], method_of(settings, classes)
        machine = fit_machine(kernels(sources, basis), rows, labels, units, classes, method=method, seed=seed)
        return cls(describer.learned, basis, machine)

    def probabilities(self, new: RowData) -> Float[np.ndarray, "rows classes"]:
        return self.machine.probabilities(
            kernels(new.sources(Describer(new.paths, self.learned)), self.basis)
        )

    def pack(self) -> dict[str, Any]:
        """The names here, and those of `Source` and `Machine`, are the stored format."""
        return {
            "learned": self.learned,
            "basis": [one._asdict() for one in self.basis],
            "machine": self.machine._asdict(),
        }

    @classmethod
    def unpack(cls, plain: dict[str, Any]) -> Self:
        return cls(plain["learned"], [Source(**one) for one in plain["basis"]], Machine(**plain["machine"]))
