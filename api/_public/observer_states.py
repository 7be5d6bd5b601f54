"""Each observer's use of eye states and of the transitions between them, as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gazezoo._fit.draws import tally
from gazezoo._fit.labelling import label_new
from gazezoo._public.fit_phases import fit_phases
from gazezoo._public.shares import _encoding
from gazezoo.features._read.account import listed
from gazezoo.features._study import Study, encode, encoding_of, tables_of, with_new_contexts
from gazezoo.features._tables import Tables
from gazezoo.models import InputError, Sequences
from gazezoo.models.toolkit.checks import require_count


class ObserverStates(TransformerMixin, BaseEstimator):  # type: ignore[misc]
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

    def __init__(
        self, study: Sequences, *, num_states: int = 5, fit_settings: Mapping[str, Any] | None = None
    ) -> None:
        self.study = study
        self.num_states = num_states
        self.fit_settings = fit_settings

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the states to the people in `X`. `y` is never read."""
        if not isinstance(self.study, Study) or not tables_of(self.study).features:
            raise InputError("study must be data from align, with fixations.")
        require_count("num_states", self.num_states)
        tables, size = tables_of(self.study).ungrouped(), self.num_states
        people = tables.trials["participant"].unique(maintain_order=True)
        wanted = tables.trials["participant"].is_in(people.gather(_rows(people, X)).to_list())
        settings, train = {"num_phases": 1, **(self.fit_settings or {})}, tables.select(wanted.to_numpy())
        self.phase_fit_ = fit_phases(encode(train, _encoding(self.study, train, settings)), **settings)
        # Trials are decoded apart from one another, so no person's row depends on who else is decoded.
        self._people, self._features = people, self._describe(tables)
        self.sources_ = {"state": slice(0, size), "transition": slice(size, size + size**2)}
        return self

    def transform(self, X: Any) -> Float[np.ndarray, "people features"]:
        """A row for each row of `X`, or for each new participant in order of appearance."""
        check_is_fitted(self, "sources_")
        if not isinstance(X, Study):
            return np.asarray(self._features[_rows(self._people, X)])
        tables = tables_of(self.phase_fit_._prepared(X))
        if not tables.has_gaze.any():
            raise InputError("The new trials have no gaze, and the states need it.")
        return self._describe(tables)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns, numbered as in `phase_fit_.steps`: state_1, state_1_to_2."""
        check_is_fitted(self, "sources_")
        numbers = range(1, self.num_states + 1)
        moves = [f"state_{a}_to_{b}" for a in numbers for b in numbers]
        return np.array([*(f"state_{a}" for a in numbers), *moves], object)

    def _describe(self, tables: Tables) -> Float[np.ndarray, "people features"]:
        """A row of transitions gets one more count, shared out as the person's states, so all are defined."""
        fit, size, names = self.phase_fit_, self.num_states, tables.trials["participant"]
        data = with_new_contexts(encode(tables, encoding_of(fit.data)), fit.data)
        line = data.channels["gaze"].timeline
        people = names.unique(maintain_order=True)
        state = np.minimum(label_new(fit._alignment, data).labels["state"] - 1, size)
        person = _rows(people, tables.trials)[np.asarray(line.sequence)]
        later, shape = np.flatnonzero(np.asarray(line.position)), (len(people), size + 1, size + 1)
        steps = tally(shape[:2], person, state)
        shares = steps / np.maximum(steps.sum(1, keepdims=True), 1)
        moves = tally(shape, person[later], state[later - 1], state[later])
        rows = (moves + shares[:, None]) / (moves.sum(2, keepdims=True) + 1)
        rows[:, fit.summary["n_states"] :] = 0
        return np.hstack([shares[:, :size], rows[:, :size, :size].reshape(len(people), -1)])


def _rows(people: pl.Series, X: Any) -> Int[np.ndarray, " rows"]:
    if "participant" not in getattr(X, "columns", ()) or not len(X):
        raise InputError("X must be a table with the column participant, and a row for each person.")
    place, asked = {name: at for at, name in enumerate(people)}, [str(name) for name in X["participant"]]
    if missing := [name for name in asked if name not in place]:
        raise InputError(
            f"The study has no participant {listed(missing)}. Identifiers are text, so 007 is not 7. "
            "To transform new people, pass align(..., like=phase_fit_.data)."
        )
    return np.array([place[name] for name in asked])
