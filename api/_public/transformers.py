"""scikit-learn transformers that describe each trial, or each person, by the labels of a fit."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gazezoo._analyses.predict.features import expected_shares, modalities
from gazezoo._people.measures import decoded_transitions
from gazezoo._public.fit import fit_phases
from gazezoo._public.result import Fit
from gazezoo.features._groups import name_trials
from gazezoo.features._study import Encoding, Study, encode, encoding_of, tables_of
from gazezoo.features._tables import Tables
from gazezoo.models import InputError, Sequences
from gazezoo.models.toolkit.checks import require_choice, require_count

Blocks = dict[str, Float[np.ndarray, "rows _columns"]]
"""The features of each kind."""


class _Decoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`fit` decodes all the study's trials at once, which takes one compilation and not one a fold.

    They are decoded apart from one another, so no row depends on which others there are.
    """

    phase_fit_: Fit
    _names: pl.DataFrame
    _features: Float[np.ndarray, "rows features"]

    @abstractmethod
    def _describe(self, tables: Tables) -> Blocks:
        """Return the features of these trials, or of their people."""

    def _learn(self, tables: Tables) -> Self:
        blocks = self._describe(tables)
        ends = accumulate((block.shape[1] for block in blocks.values()), initial=0)
        self._features = np.hstack(list(blocks.values()))
        self.sources_ = {kind: slice(*span) for kind, span in zip(blocks, pairwise(ends), strict=True)}
        return self

    def transform(self, X: Any) -> Float[np.ndarray, "rows features"]:
        """Return a row for each row of `X`, or for each new trial or participant in order of appearance."""
        check_is_fitted(self, "sources_")
        if isinstance(X, Study):
            return np.hstack(list(self._describe(tables_of(self.phase_fit_._prepared(X))).values()))
        return np.asarray(self._features[_rows(self._names, X)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns, numbered as in the fit's tables, such as state_1 or state_1_to_2."""
        check_is_fitted(self, "sources_")
        numbers = {kind: range(1, at.stop - at.start + 1) for kind, at in self.sources_.items()}
        names = [f"{kind}_{n}" for kind in numbers if kind != "transition" for n in numbers[kind]]
        states = numbers["state"] if "transition" in numbers else ()
        return np.array([*names, *(f"state_{a}_to_{b}" for a in states for b in states)], object)


@dataclass(eq=False, repr=False)
class PhaseShares(_Decoder):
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

    study: Fit | Sequences
    _: KW_ONLY
    modality: str | None = None
    use_stimulus: bool = False
    fit_settings: Mapping[str, Any] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the given fit, or fit the phase model to the trials in `X`. `y` is never read."""
        if not isinstance(self.study, Fit | Sequences):
            raise InputError(f"study must be a Fit or data from align, not {type(self.study).__name__}.")
        tables = self.study._tables if isinstance(self.study, Fit) else tables_of(self.study)
        modality = modalities(tables)[-1] if self.modality is None else self.modality
        require_choice("modality", modality, ("words", "gaze", "both"))
        _require_modality(tables, modality, "The study has")
        self._names, self._modality = tables.trials.select("participant", "trial"), modality
        wanted = np.isin(np.arange(len(tables.trials)), _rows(self._names, X))
        if isinstance(self.study, Fit):
            if self.fit_settings:
                raise InputError("fit_settings has no effect on a finished fit. Give the data as the study.")
            self.phase_fit_ = self.study
        else:
            train = tables.select(wanted)
            _require_modality(train, modalities(tables)[-1], "The training trials have")
            self.phase_fit_ = _fit_to(train, self.study, self.fit_settings or {})
        return self._learn(tables)

    def _describe(self, tables: Tables) -> Blocks:
        _require_modality(tables, self._modality, "The new trials have")
        return expected_shares(self.phase_fit_, tables, self._modality, bool(self.use_stimulus))


@dataclass(eq=False, repr=False)
class ObserverStates(_Decoder):
    """From participants to their shares of the eye states, and their own transition probabilities.

    X is a Polars or pandas table whose column `participant` names people of the study. `fit` finds the
    states in those people alone, with one transition matrix for all and no label. Everybody is then
    decoded alike. `transform` also takes new people, from `align(..., like=phase_fit_.data)`.

    There are always `num_states` columns of shares and then `num_states ** 2` of transitions, row by row,
    so that `RVMClassifier(sources=...)` can name them before any fit.

    Args:
        study: Sequences. Data from `align`.
        num_states: How many of the largest states get columns. It does not limit the model. The columns of a
            state that the fit lacks are 0.
        fit_settings: Arguments of `fit_phases`. Here `num_phases` is 1 by default.

    Attributes:
        phase_fit_: The fit that is used.
        sources_: Dict of slices. The columns of "state" and of "transition".
    """

    study: Sequences
    _: KW_ONLY
    num_states: int = 5
    fit_settings: Mapping[str, Any] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the states to the people in `X`. `y` is never read."""
        if not isinstance(self.study, Study) or not tables_of(self.study).features:
            raise InputError("study must be data from align, with fixations.")
        require_count("num_states", self.num_states)
        tables = tables_of(self.study).ungrouped()
        self._names = tables.trials.select("participant").unique(maintain_order=True)
        wanted = np.isin(_rows(self._names, tables.trials), _rows(self._names, X))
        settings = {"num_phases": 1, **(self.fit_settings or {})}
        self.phase_fit_ = _fit_to(tables.select(wanted), self.study, settings)
        return self._learn(tables)

    def _describe(self, tables: Tables) -> Blocks:
        """A row of transitions gets one more count, shared out as the person's states, so all are defined."""
        if not tables.has_gaze.any():
            raise InputError("The new trials have no gaze, and the states need it.")
        fit, size = self.phase_fit_, self.num_states
        people = tables.trials.select("participant").unique(maintain_order=True)
        counts = decoded_transitions(fit, tables, _rows(people, tables.trials), size + 1)
        steps, moves = counts.sum(1), counts[:, 1:]
        shares = steps / np.maximum(steps.sum(1, keepdims=True), 1)
        rows = (moves + shares[:, None]) / (moves.sum(2, keepdims=True) + 1)
        rows[:, fit.summary["n_states"] :] = 0
        return {"state": shares[:, :size], "transition": rows[:, :size, :size].reshape(len(people), -1)}


def _require_modality(tables: Tables, modality: str, subject: str) -> None:
    if modality not in (found := modalities(tables)):
        there = f"only {found[0]}" if found else "no data"
        needed = "gaze and words" if modality == "both" else modality
        raise InputError(f"{subject} {there}, and the shares need {needed}.")


def _rows(names: pl.DataFrame, X: Any) -> Int[np.ndarray, " rows"]:
    """Return where each row of X is among the `names` of the trials or the people."""
    keys = names.columns
    if not set(keys) <= set(getattr(X, "columns", ())) or not len(X):
        columns = f"column{'s' * (len(keys) > 1)} {' and '.join(keys)}"
        raise InputError(f"X must be a table with the {columns}, and a row for each {keys[-1]}.")
    asked = pl.DataFrame({key: [str(name) for name in X[key]] for key in keys})
    found = asked.join(names.with_row_index("row"), on=keys, how="left", maintain_order="left")
    if found["row"].has_nulls():
        raise InputError(
            f"The study has no {name_trials(asked.filter(found['row'].is_null()))}. Identifiers are text, "
            "so 007 is not 7. To transform new ones, pass align(..., like=phase_fit_.data)."
        )
    return found["row"].to_numpy().astype(int)


def _fit_to(train: Tables, study: Sequences, settings: Mapping[str, Any]) -> Fit:
    return fit_phases(encode(train, _encoding(study, train, settings)), **settings)


def _encoding(data: Sequences, train: Tables, settings: Mapping[str, Any]) -> Encoding:
    """Scaling, stimuli and vocabulary from the training trials alone, with room for the keywords."""
    whole, keywords = encoding_of(data), (settings.get("model_settings") or {}).get("keywords") or ()
    if not isinstance(data, Study):  # Bare arrays have learned nothing from their trials.
        return whole
    own = Encoding.fit(train)
    if not all(isinstance(word, str) for word in keywords):  # Numbers refer to the whole vocabulary.
        return replace(own, vocabulary=whole.vocabulary)
    return replace(own, vocabulary=tuple(sorted({*own.vocabulary, *set(keywords) & set(whole.vocabulary)})))
