"""Each trial's shares of phases, eye states and topics, as a scikit-learn transformer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gazezoo._analyses.predict.features import expected_shares, modalities
from gazezoo._public.fit_phases import fit_phases
from gazezoo._public.result import Fit
from gazezoo.features._groups import name_trials
from gazezoo.features._study import Encoding, Study, encode, encoding_of, tables_of
from gazezoo.features._tables import Tables
from gazezoo.models import InputError, Sequences
from gazezoo.models.toolkit.checks import require_choice

_KEYS = ["participant", "trial"]


class PhaseShares(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From trials to their expected shares of phases, eye states and topics.

    X is a Polars or pandas table whose columns `participant` and `trial` name trials of the study. Its
    other columns are ignored, so a table of labels will do. `transform` also takes new trials, from
    `align(..., like=phase_fit_.data)`. Shares of one kind sum to 1, or to 0 in a trial that lacks the kind.

    Args:
        study: Fit or Sequences. A fit is used as it is. With data from `align`, `fit` runs `fit_phases`
            on the trials in X alone, so that under cross-validation the phase model sees no test trial.
        modality: "words", "gaze" or "both". What to decode each trial from. By default, all that the study
            has.
        use_stimulus: Decode a trial with the topic weights of its stimulus, where the fit knows it. Its
            shares then tell the stimulus, so leave this off when stimuli are held out.
        fit_settings: Arguments of `fit_phases`, when `study` is data.

    Attributes:
        phase_fit_: The fit that is used.
        sources_: Dict of slices. The columns of each kind, as `RVMClassifier` takes them. Phases come first,
            then states, then topics.
    """

    def __init__(
        self,
        study: Fit | Sequences,
        *,
        modality: str | None = None,
        use_stimulus: bool = False,
        fit_settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.study = study
        self.modality = modality
        self.use_stimulus = use_stimulus
        self.fit_settings = fit_settings

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the given fit, or fit the phase model to the trials in `X`. `y` is never read."""
        if not isinstance(self.study, Fit | Sequences):
            raise InputError(f"study must be a Fit or data from align, not {type(self.study).__name__}.")
        tables = self.study._tables if isinstance(self.study, Fit) else tables_of(self.study)
        modality = modalities(tables)[-1] if self.modality is None else self.modality
        require_choice("modality", modality, ("words", "gaze", "both"))
        _require_modality(tables, modality, "The study has")
        wanted = np.isin(np.arange(len(tables.trials)), _rows(tables.trials, X))
        if isinstance(self.study, Fit):
            if self.fit_settings:
                raise InputError("fit_settings has no effect on a finished fit. Give the data as the study.")
            self.phase_fit_ = self.study
        else:
            settings, train = dict(self.fit_settings or {}), tables.select(wanted)
            _require_modality(train, modalities(tables)[-1], "The training trials have")
            self.phase_fit_ = fit_phases(encode(train, _encoding(self.study, train, settings)), **settings)
        # Trials are decoded apart from one another. Doing them all now takes one compilation, not one a fold.
        shares = expected_shares(self.phase_fit_, tables, modality, bool(self.use_stimulus))
        self._trials, self._modality, self._shares = tables.trials, modality, np.hstack(list(shares.values()))
        self.sources_, start = {}, 0
        for kind, block in shares.items():
            self.sources_[kind] = slice(start, start + block.shape[1])
            start += block.shape[1]
        return self

    def transform(self, X: Any) -> Float[np.ndarray, "trials shares"]:
        """A row of shares for each row of `X`, or for each new trial."""
        check_is_fitted(self, "sources_")
        if not isinstance(X, Study):
            return np.asarray(self._shares[_rows(self._trials, X)])
        tables = tables_of(self.phase_fit_._prepared(X))
        _require_modality(tables, self._modality, "The new trials have")
        shares = expected_shares(self.phase_fit_, tables, self._modality, bool(self.use_stimulus))
        return np.hstack(list(shares.values()))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns, numbered as in `phase_fit_.trials`: phase_1, state_1, topic_1."""
        check_is_fitted(self, "sources_")
        sizes = {kind: at.stop - at.start for kind, at in self.sources_.items()}
        return np.array([f"{kind}_{n + 1}" for kind, size in sizes.items() for n in range(size)], object)


def _require_modality(tables: Tables, modality: str, subject: str) -> None:
    if modality not in (found := modalities(tables)):
        there = f"only {found[0]}" if found else "no data"
        needed = "gaze and words" if modality == "both" else modality
        raise InputError(f"{subject} {there}, and the shares need {needed}.")


def _rows(trials: pl.DataFrame, X: Any) -> Int[np.ndarray, " rows"]:
    """Where each row of X is among the trials."""
    if not set(_KEYS) <= set(getattr(X, "columns", ())) or not len(X):
        raise InputError(
            "X must be a table with the columns participant and trial, and a row for each trial."
        )
    asked = pl.DataFrame({key: [str(name) for name in X[key]] for key in _KEYS})
    found = asked.join(trials.with_row_index("row"), on=_KEYS, how="left", maintain_order="left")
    if found["row"].has_nulls():
        raise InputError(
            f"The study has no {name_trials(asked.filter(found['row'].is_null()))}. Identifiers are text, "
            "so 007 is not 7. To transform new trials, pass align(..., like=phase_fit_.data)."
        )
    return found["row"].to_numpy().astype(int)


def _encoding(data: Sequences, train: Tables, settings: Mapping[str, Any]) -> Encoding:
    """Scaling, stimuli and vocabulary from the training trials alone, with room for the keywords."""
    whole, keywords = encoding_of(data), (settings.get("model_settings") or {}).get("keywords") or ()
    if not isinstance(data, Study):  # Bare arrays have learned nothing from their trials.
        return whole
    own = Encoding.fit(train)
    if not all(isinstance(word, str) for word in keywords):  # Numbers refer to the whole vocabulary.
        return replace(own, vocabulary=whole.vocabulary)
    return replace(own, vocabulary=tuple(sorted({*own.vocabulary, *set(keywords) & set(whole.vocabulary)})))
