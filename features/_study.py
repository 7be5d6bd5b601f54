"""The encoding that turns aligned tables into arrays, and the two together."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
import polars as pl
from jaxtyping import Bool

from gazezoo.features._gaze import GazeScaler
from gazezoo.features._looks import word_contexts
from gazezoo.features._tables import Tables
from gazezoo.models import Sequences
from gazezoo.models.toolkit.checks import require_choice
from gazezoo.models import InputError
from gazezoo.models._sequences import data_pytree

_Data = TypeVar("_Data", bound=Sequences)


@dataclass(frozen=True)
class Encoding:
    """What is learned from training data before any model is."""

    scaler: GazeScaler | None
    vocabulary: tuple[str, ...]
    contexts: tuple[tuple[str, ...], ...]
    areas: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    @classmethod
    def fit(cls, tables: Tables) -> "Encoding":
        scaler = None
        if tables.areas is not None:
            scaler = GazeScaler.identity(tables.features)
        elif tables.features:
            scaler = GazeScaler.fit(tables.gaze[tables.has_gaze], tables.features, tables.is_saccade)
        return cls(
            scaler,
            tuple(tables.words["word"].unique().sort()),
            tuple(dict.fromkeys(tables.contexts)),
            () if tables.areas is None else tables.areas.names,
            tuple(tables.trials["group"].drop_nulls().unique().sort()) if tables.group_by else (),
        )

    def same_as(self, other: "Encoding") -> bool:
        def plain(one: Encoding) -> object:
            numbers = one.scaler and [np.asarray(value).tolist() for value in vars(one.scaler).values()]
            return numbers, one.vocabulary, one.contexts, one.areas, one.groups

        return plain(self) == plain(other)

    def word_numbers(self, tables: Tables) -> np.ndarray:
        """-1 for a word that is not in the vocabulary."""
        number = {word: index for index, word in enumerate(self.vocabulary)}
        return np.array([number.get(word, -1) for word in tables.words["word"]], int)

    def group_numbers(self, tables: Tables) -> np.ndarray | None:
        """-1 for a trial of no group, or of one that is not among these."""
        if not self.groups:
            return None
        number = {name: index for index, name in enumerate(self.groups)}
        names = tables.trials["group"] if tables.group_by else [None] * len(tables.trials)
        return np.array([number.get(name, -1) for name in names], int)  # type: ignore[arg-type]


@data_pytree
@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Sequences):
    """`Sequences` that remember the tables they came from. JAX sees only the arrays."""

    _tables: Tables | None = field(default=None, compare=False)
    _encoding: Encoding | None = field(default=None, compare=False)
    num_unseen_words: int = field(default=0, compare=False)


def encode(tables: Tables, encoding: Encoding | None = None) -> Study:
    encoding = encoding or Encoding.fit(tables)
    has_gaze = tables.has_gaze
    if encoding.scaler is None and tables.features:
        raise InputError("These data have fixations, and the earlier data had none.")
    gaze = np.zeros((0, 0 if encoding.scaler is None else len(encoding.scaler.names)))
    if encoding.scaler is not None and tables.features:
        gaze = encoding.scaler.transform(tables.gaze[has_gaze])
    words, context = encoding.word_numbers(tables), {name: i for i, name in enumerate(encoding.contexts)}
    looked = word_contexts(tables)
    return Study._from_flat(
        word_context=None if looked is None else looked[words >= 0],
        lengths=np.bincount(tables.steps["sequence"].to_numpy()),
        gaze=gaze,
        gaze_step=np.flatnonzero(has_gaze),
        words=words[words >= 0],
        word_step=tables.words["at"].to_numpy().astype(int)[words >= 0],
        context=np.array([context.get(name, -1) for name in tables.contexts]),
        group=encoding.group_numbers(tables),
        vocabulary_size=len(encoding.vocabulary),
        topic_per=tables.topic_per,
        vocabulary=encoding.vocabulary,
        categories=encoding.areas,
        _tables=tables,
        _encoding=encoding,
        num_unseen_words=int((words < 0).sum()),
    )


def tables_and_encoding(data: Sequences) -> tuple[Tables, Encoding]:
    """The data's own tables, or for bare arrays tables in which everything is named by its number."""
    if isinstance(data, Study) and data._tables is not None and data._encoding is not None:
        return data._tables, data._encoding
    vocabulary = data.vocabulary or tuple(map(str, range(data.vocabulary_size)))
    numbers, context = np.arange(1, data.num_sequences + 1).astype(str), np.asarray(data.context)
    trials = pl.DataFrame({"participant": numbers, "trial": numbers, "stimulus": context.astype(str)})
    nothing = pl.lit(None, pl.UInt32)
    steps = pl.DataFrame({"sequence": np.asarray(data.timeline.sequence)}).with_columns(
        onset_ms=pl.lit(None, pl.Float64), fixation_row=nothing, word_row=nothing
    )
    words = pl.DataFrame(
        {
            "word": pl.Series(vocabulary, dtype=pl.String).gather(np.asarray(data.words)),
            "at": np.asarray(data.phrase_step)[np.asarray(data.word_phrase)],
        }
    ).with_columns(word_row=nothing)
    size = data.num_features if data._gaze_timeline.size else 0
    gaze = np.full((data.num_steps, size), np.nan)
    origin, is_saccade = np.array(data.origin or np.zeros(size)), (False,) * size
    gaze[np.asarray(data.gaze_step)] = np.asarray(data.gaze)[:, :size] + origin
    names = data.feature_names.get("gaze", tuple(f"feature_{i + 1}" for i in range(size)))[:size]
    topic_per = "word" if len(data.phrase_step) == data.num_words else "step"
    scaler = replace(GazeScaler.identity(names), mean=origin) if size else None
    contexts = tuple((str(number),) for number in range(data.num_contexts))
    tables = Tables(trials, steps, words, gaze, names, is_saccade, "fixation", topic_per, None)
    group = np.asarray(data.group)
    if not group.any():
        return tables, Encoding(scaler, vocabulary, contexts)
    trials = trials.with_columns(pl.Series("group", group).replace(-1, None).cast(pl.String))
    encoding = Encoding(scaler, vocabulary, contexts, groups=tuple(map(str, range(data.num_groups))))
    return replace(tables, trials=trials, group_by="group"), encoding


def tables_of(data: Sequences) -> Tables:
    return tables_and_encoding(data)[0]


def encoding_of(data: Sequences) -> Encoding:
    return tables_and_encoding(data)[1]


def hold_out(
    data: Sequences, share: float, by: str, seed: int
) -> tuple[Study, Study, Bool[np.ndarray, " sequences"]]:
    """Training data, test data, and which trials are held out.

    Scaling and stimuli come from the training trials alone. The vocabulary is fixed before the
    split, so that no held-out word escapes the score.
    """
    require_choice("holdout_by", by, ("trial", "participant", "stimulus"))
    if not isinstance(share, int | float) or not 0 < share < 1:
        raise InputError(f"The holdout is a share above 0 and below 1, such as 0.2, not {share!r}.")
    tables, encoding = tables_and_encoding(data)
    units = pl.int_range(len(tables.trials), eager=True) if by == "trial" else tables.trials[by]
    if units.has_nulls():
        raise InputError("Holding out by stimulus needs a stimulus for every trial, and some have none.")
    names, unit = np.unique(units.to_numpy(), return_inverse=True)
    size = round(share * len(names))
    if not 0 < size < len(names):
        raise InputError(
            f"A holdout of {share} by {by} would take {size} of the {len(names)} that there are. "
            "Both sides need at least one: change the share, or hold out by something else."
        )
    held = np.isin(unit, np.random.default_rng(seed).permutation(len(names))[:size])
    train, test = tables.select(~held), tables.select(held)
    for kind, lost in (
        ("words", len(tables.words) and train.words.is_empty()),
        ("gaze", tables.has_gaze.any() and not train.has_gaze.any()),
    ):
        if lost:
            raise InputError(f"The holdout leaves no {kind} to train on. Hold out less, or try another seed.")
    fitted = replace(Encoding.fit(train), vocabulary=encoding.vocabulary)
    if not isinstance(data, Study):  # Bare arrays are modelled on their own scale, under their own contexts.
        fitted = encoding
    training = replace(encode(train, fitted), feature_names=data.feature_names)
    return training, with_new_contexts(encode(test, fitted), training), held


def with_new_contexts(data: _Data, train: Sequences) -> _Data:
    """Mark as unseen the contexts and groups that no training trial has, whatever their numbers."""
    if train.num_groups > 1:
        group = jnp.where(jnp.isin(data.group, train.group), data.group, -1)
        data = replace(data, group=group, num_groups=train.num_groups)
    if (own := data._phrase_context) is not None and train._phrase_context is not None:
        data = replace(data, _phrase_context=jnp.where(np.isin(own, train._phrase_context), own, -1))
    return replace(data, context=jnp.where(jnp.isin(data.context, train.context), data.context, -1))
