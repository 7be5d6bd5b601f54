"""`ExpertiseStudy`: what `study_expertise` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from gazezoo._expertise import storage
from gazezoo._expertise.learners.search import Ensemble
from gazezoo._expertise.learners.weighted import Weighted
from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.result import Findings
from gazezoo._public.saving import save_run

_PLAIN = "skipped_conditions", "settings", "seed"


@dataclass(frozen=True, repr=False)
class ExpertiseStudy(ExpertiseResult):
    """What `study_expertise` found. Print it for the verdict and the tables.

    Attributes:
        summary: The measures and tests, as in `summary.json`.
        predictions: Each row's class and probabilities, out of fold.
        baselines: The scores of plainer classifiers in the same folds.
        subsets: The scores of each source or subset.
        distributions: Tests of the groups' pooled events.
        sources: Each source's weight, its AUC alone, and the AUC that is lost without it, or None.
        null_scores: The test statistic under each shuffle of the labels.
        conditions: With `by`, those same attributes for each condition.
        skipped_conditions: The reason, for each condition that could not be analysed.
        settings: What the study was asked to do.
        seed: Its seed.
    """

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        stimuli: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        figures: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the tables, `report.html`, `trials.html`, `summary.json`, and the model for `gazezoo.load`.

        The folder must not hold another run, unless `overwrite` is set. No file of yours is replaced.
        `stimuli` is a folder of images named after the stimuli, for the report to draw scanpaths on. With
        `figures`, "pdf" or "svg", each figure is also a file in the subfolder `figures`.
        """
        from gazezoo._report import expertise_report, pages

        draw = pages(expertise_report, self, figures, stimuli=stimuli)
        save_run(folder, "expertise", self._pack(), self._tables(), self._summary(), draw, overwrite)

    def _tables(self) -> dict[str, pl.DataFrame]:
        """Return the tables by name. With conditions, the classifier's each have a twin, `*_by_condition`."""
        tables = _tables_of(self)
        for stem in list(tables) if self.conditions else ():
            each = ((name, _tables_of(findings)[stem]) for name, findings in self.conditions.items())
            parts = [own.select(pl.lit(name).alias("condition"), pl.all()) for name, own in each]
            tables[f"{stem}_by_condition"] = pl.concat(parts, how="diagonal_relaxed")
        return tables | {"features": self.features, "differences": self.differences}

    def _summary(self) -> dict[str, Any]:
        """Return the study's own keys of `summary.json`."""
        return {
            **_summary_of(self),
            "verdict": self.verdict,
            "skipped_conditions": self.skipped_conditions,
            "conditions": {name: _summary_of(one) for name, one in self.conditions.items()},
        }

    def _pack(self) -> dict[str, Any]:
        return {
            "identity": self._identity,
            "progress": self._progress,
            "findings": storage.pack_findings(self),
            "conditions": {name: storage.pack_findings(one) for name, one in self.conditions.items()},
            "cohort": storage.pack_cohort(self._cohort, self.settings["by"]),
            "model": self._trained._asdict(),
            **{name: getattr(self, name) for name in _PLAIN},
        }

    @classmethod
    def _unpack(cls, plain: dict[str, Any]) -> Self:
        return cls(
            **plain["findings"],
            **{name: plain[name] for name in _PLAIN},
            conditions={name: Findings(**one) for name, one in plain["conditions"].items()},
            _cohort=storage.unpack_cohort(plain["cohort"]),
            _model=(Weighted if plain["settings"]["weighted"] else Ensemble)(**plain["model"]),
            _identity=plain["identity"],
            _progress=plain["progress"],
        )


def _tables_of(findings: Findings) -> dict[str, pl.DataFrame]:
    null = pl.DataFrame({findings.summary["permutation_statistic"]: findings.null_scores})
    parts = storage.pack_findings(findings) | {"permutations": null}
    return {name: part for name, part in parts.items() if isinstance(part, pl.DataFrame)}


def _summary_of(findings: Findings) -> dict[str, Any]:
    return {**findings.summary, "baselines": {row.pop("model"): row for row in findings.baselines.to_dicts()}}
