"""The data of the phase model: ragged sequences of steps with gaze, words, both or neither."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from gazezoo.models._errors import InputError
from gazezoo.models._frames import Names, matched_arrays
from gazezoo.models._items import Items
from gazezoo.models._outliers import FEWEST_TO_JUDGE, middle_and_spread
from gazezoo.models._random import uniform_at
from gazezoo.models._timeline import Timeline

_T = TypeVar("_T")
_STATIC = {"static": True}
_LARGEST, _LARGEST_ROUNDING = 1e15, 0.1


def data_pytree(cls: type[_T]) -> type[_T]:
    """Register a dataclass with JAX. Fields with `compare=False` stay behind on the host.

    Names and tables that stay behind cannot cause a recompilation.
    """
    every = fields(cls)  # type: ignore[arg-type]
    host = [f.name for f in every if not f.compare]
    static = [f.name for f in every if f.metadata.get("static")]
    arrays = [f.name for f in every if f.name not in host + static]
    return jax.tree_util.register_dataclass(cls, arrays, static, host)


class Shard(eqx.Module):
    """What one device knows of a data set that is padded, and may be spread over several."""

    real: Bool[Array, " steps"]
    """False for padding. Padded gaze vectors, phrases and words belong to such a step."""
    first_point: Int[Array, ""]
    """How many gaze vectors are on earlier devices."""
    axis: str | None = eqx.field(static=True)
    sizes: tuple[int, int, int, int] = eqx.field(static=True)
    """No fewer than the steps, gaze vectors, phrases and words on all devices."""


@data_pytree
@dataclass(frozen=True, kw_only=True, repr=False)
class Sequences:
    """Sequences of steps, each with one gaze vector or none, and any number of words.

    Build one with `Sequences.from_arrays`, or from tables with `gazezoo.features.align`. Steps,
    gaze vectors and words are each stored end to end, in order and with no padding. Labels in a
    `ChainState` follow the same order.

    Examples:
        >>> import numpy as np
        >>> Sequences.from_arrays(gaze=[np.zeros((3, 2)), np.ones((1, 2))], words=[[4, -1, 0], [2]])
        Sequences(2 sequences, 4 steps, 4 gaze vectors of 2 features, 3 words from a vocabulary of 5)
    """

    lengths: Int[Array, " sequences"]
    context: Int[Array, " sequences"]
    """Usually the stimulus. -1 marks one that was not seen in training."""
    group: Int[Array, " sequences"]
    """Each group has its own transitions between states. -1 marks a sequence of unknown group."""
    _timeline: Timeline
    gaze: Float[Array, "gaze features"]
    gaze_step: Int[Array, " gaze"]
    """The step of each gaze vector, counted through all sequences."""
    _gaze_timeline: Timeline
    """The steps with gaze alone: eye states pass over the others."""
    words: Int[Array, " words"]
    word_phrase: Int[Array, " words"]
    """A phrase is a run of a step's words that share one topic."""
    phrase_step: Int[Array, " phrases"]
    _phrase_position: Int[Array, " phrases"]
    vocabulary_size: int = field(metadata=_STATIC)
    num_contexts: int = field(metadata=_STATIC)
    num_groups: int = field(metadata=_STATIC)
    vocabulary: tuple[str, ...] = field(default=(), compare=False)
    categories: tuple[str, ...] = field(default=(), compare=False)
    """If each gaze vector is the number of a category, such as an area of interest, their names."""
    columns: dict[str, Float[Array, "steps _"]] = field(default_factory=dict)
    """Further numbers for every step, by name: covariates, and what other streams observe."""
    feature_names: dict[str, Names] = field(default_factory=dict, compare=False)
    """Those of the gaze, under "gaze", and of each column, where they came from data frames."""
    origin: tuple[float, ...] = field(default=(), compare=False)
    """What `gazezoo.fit` has subtracted from each feature of the gaze, if any lay too far from 0."""
    _phrase_context: Int[Array, " phrases"] | None = None
    """Where it is given, each phrase has its own context in place of its sequence's."""
    _shard: Shard | None = None

    @classmethod
    def from_arrays(
        cls,
        gaze: Sequence[ArrayLike] | ArrayLike | None = None,
        words: Sequence[ArrayLike] | ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        has_gaze: Sequence[ArrayLike] | ArrayLike | None = None,
        context: ArrayLike | None = None,
        group: ArrayLike | None = None,
        vocabulary_size: int | None = None,
        topic_per: str = "word",
        columns: Mapping[str, Sequence[ArrayLike] | ArrayLike] | None = None,
        allow_missing: bool = False,
    ) -> Self:
        """Pack one array for each sequence. A padded array serves as well as a list.

        A data frame serves as an array. Its columns are matched by name to those of the first frame.

        Args:
            gaze: For each sequence, (steps, features).
            words: For each sequence, word numbers as (steps,) or (steps, most words in a step),
                with -1 for no word.
            lengths: The real steps of each sequence. Whatever stands beyond them is never read.
            has_gaze: For each sequence, False at the steps whose gaze is to be ignored.
            context: Each sequence's stimulus, numbered from 0. By default they all share one.
            group: Each sequence's group or participant, numbered from 0, for transitions between
                states that differ by group. By default they all share one.
            vocabulary_size: By default, one more than the largest word number.
            topic_per: "word", or "step" for one topic shared by all of a step's words.
            columns: Further numbers by name, as `with_columns` takes them.
            allow_missing: Whether NaN marks a missing feature of the gaze. A step that lacks them all
                has no gaze. One that lacks only some needs a `Product` of families.
        """
        given: dict[str, Any] = {"gaze": gaze, "words": words, "has_gaze": has_gaze}
        if gaze is None and words is None and not columns:
            raise InputError("Give gaze, words or both, or columns for the streams of a composed model.")
        given |= {f"the column {name}": value for name, value in (columns or {}).items()}
        flat, sizes, names = _unpad(
            {name: value for name, value in given.items() if value is not None}, lengths
        )
        total = int(sizes.sum())
        vectors = flat.get("gaze", np.zeros((total, 0)))
        if vectors.ndim != 2:
            raise InputError("Each sequence's gaze must have the shape (steps, features).")
        present = flat.get("has_gaze", np.ones(total)).astype(bool) & (gaze is not None)
        if allow_missing:
            present &= ~np.isnan(vectors).all(1)
        _require_precision("The gaze", vectors[present])
        table = flat.get("words", np.zeros((total, 0), int)).reshape(total, -1)
        if not np.issubdtype(table.dtype, np.integer) or (table < -1).any():
            raise InputError("Words must be whole numbers from 0, with -1 for no word.")
        return cls._from_flat(
            lengths=sizes,
            gaze=vectors[present],
            gaze_step=np.flatnonzero(present),
            words=table[table >= 0],
            word_step=np.nonzero(table >= 0)[0],
            context=np.zeros(len(sizes), int) if context is None else np.asarray(context),
            group=None if group is None else np.asarray(group),
            vocabulary_size=int(table.max(initial=-1)) + 1 if vocabulary_size is None else vocabulary_size,
            topic_per=topic_per,
            allow_missing=allow_missing,
            columns={name: _column(name, flat[f"the column {name}"]) for name in columns or {}},
            feature_names=names,
        )

    def with_columns(self, **columns: Sequence[ArrayLike] | ArrayLike) -> Self:
        """These data with further numbers for every step, such as pupil size or a covariate.

        Each column has, for each sequence, an array of (steps,) or (steps, features), with NaN where a
        value is missing. It is stored end to end, as `data.columns[name]`, of (all steps, features).
        """
        try:
            given = {f"the column {name}": x for name, x in columns.items()}
            flat, _, names = _unpad(given, self.lengths, exact=True)
        except InputError as error:
            raise InputError(f"{error} A column needs one array for each sequence.") from None
        added = {name: _column(name, flat[f"the column {name}"]) for name in columns}
        kept = {name: own for name, own in self.feature_names.items() if name not in columns}
        return replace(self, columns=self.columns | added, feature_names=kept | names)

    @classmethod
    def _from_flat(
        cls,
        *,
        lengths: np.ndarray,
        gaze: np.ndarray,
        gaze_step: np.ndarray,
        words: np.ndarray,
        word_step: np.ndarray,
        context: np.ndarray,
        vocabulary_size: int,
        topic_per: str,
        group: np.ndarray | None = None,
        allow_missing: bool = False,
        word_context: np.ndarray | None = None,
        **others: Any,
    ) -> Self:
        sequence = np.repeat(np.arange(len(lengths)), lengths)
        if topic_per not in ("word", "step"):
            raise InputError(f'topic_per must be "word" or "step", not {topic_per!r}.')
        group = np.zeros_like(lengths) if group is None else group
        for name, numbers in (("context", context), ("group", group)):
            if numbers.shape != lengths.shape or numbers.dtype.kind not in "iu" or numbers.min() < -1:
                raise InputError(
                    f"{name} needs one whole number from 0 for each of {len(lengths)} sequences."
                )
        if words.max(initial=-1) >= vocabulary_size:
            raise InputError(f"Word {words.max()} does not fit a vocabulary_size of {vocabulary_size}.")
        # Sums of squares must fit float32.
        unusable = gaze_step[~((np.abs(gaze) < _LARGEST) | (allow_missing & np.isnan(gaze))).all(1)]
        if len(unusable):
            index = sequence[unusable[0]]
            raise InputError(
                f"The gaze at step {unusable[0] - lengths[:index].sum()} of sequence {index} is not finite, "
                "or is beyond 1e15. Give so large a feature in larger units. Mark steps without gaze with "
                "has_gaze, and padding with lengths, or give allow_missing=True."
            )
        opens = np.diff(word_step, prepend=-1) > 0 if topic_per == "step" else np.ones(len(words), bool)
        owner = sequence[word_step[opens]]
        integers = {
            "lengths": lengths,
            "context": context,
            "group": group,
            "gaze_step": gaze_step,
            "words": words,
            "word_phrase": np.cumsum(opens) - 1,
            "phrase_step": word_step[opens],
            "_phrase_position": np.arange(len(owner)) - np.searchsorted(owner, owner),
        }
        if word_context is not None:
            integers["_phrase_context"] = word_context[opens]
        arrays: dict[str, Any] = {name: jnp.asarray(array, jnp.int32) for name, array in integers.items()}
        return cls(
            _timeline=Timeline.of(lengths),
            gaze=jnp.asarray(gaze, float),
            _gaze_timeline=Timeline.of(np.bincount(sequence[gaze_step], minlength=len(lengths))),
            vocabulary_size=vocabulary_size,
            num_contexts=1 + int(integers.get("_phrase_context", context).max(initial=0)),
            num_groups=max(1, int(group.max()) + 1),
            **arrays,
            **others,
        )

    @property
    def num_sequences(self) -> int:
        return self.lengths.shape[-1]

    @property
    def num_steps(self) -> int:
        return self._timeline.size

    @property
    def num_features(self) -> int:
        return self.gaze.shape[-1]

    @property
    def num_words(self) -> int:
        return self.words.shape[-1]

    def _items(self, kind: int, step: Int[Array, " n"] | slice, size: int) -> Items:
        shard = self._shard
        return Items(size) if shard is None else Items(shard.sizes[kind], shard.real[step], shard.axis)

    @property
    def _all_steps(self) -> Items:
        return self._items(0, slice(None), self.num_steps)

    @property
    def _all_points(self) -> Items:
        return self._items(1, self.gaze_step, self._gaze_timeline.size)

    @property
    def _all_phrases(self) -> Items:
        return self._items(2, self.phrase_step, len(self.phrase_step))

    @property
    def _all_words(self) -> Items:
        if self._shard is None:
            return Items(self.num_words)
        return self._items(3, self.phrase_step[self.word_phrase], self.num_words)

    def _phrase_uniform(self, key: PRNGKeyArray) -> Float[Array, " phrases"]:
        return uniform_at(key, self._timeline.sequence[self.phrase_step], self._phrase_position)

    def __repr__(self) -> str:
        if not hasattr(self.lengths, "shape"):
            return super().__repr__()
        parts = [f"{self.num_sequences} sequences", f"{self.num_steps} steps"]
        if self.num_features:
            parts.append(f"{self._gaze_timeline.size} gaze vectors of {self.num_features} features")
        if self.vocabulary_size:
            parts.append(f"{self.num_words} words from a vocabulary of {self.vocabulary_size}")
        if self.columns:
            parts.append(f"columns {', '.join(self.columns)}")
        if self.num_groups > 1:
            parts.append(f"{self.num_groups} groups")
        return f"{type(self).__name__}({', '.join(parts)})"


def _require_precision(what: str, points: np.ndarray) -> None:
    """Refuse a feature whose differences would be lost to rounding, in the precision that JAX uses."""
    if len(points) < FEWEST_TO_JUDGE:
        return
    limits = np.finfo(jnp.result_type(float))
    # Larger values are refused later, and their squares would overflow here.
    middles, spreads = middle_and_spread(points.astype(float).clip(-_LARGEST, _LARGEST))
    for number, (middle, spread) in enumerate(zip(middles.tolist(), spreads.tolist(), strict=True)):
        if spread <= 1e-14 * abs(middle):  # It is constant, but for the rounding of float64.
            continue
        if abs(middle) * float(limits.eps) > _LARGEST_ROUNDING * spread:
            advice = f"Subtract {middle:.14g} from it"
        elif spread**2 < 100 * float(limits.tiny):
            advice = f"Multiply it by {1 / spread:.0e}"
        else:
            continue
        raise InputError(
            f"{what} varies by only {spread:.2g} around {middle:.14g} in feature {number}, counted from 0, "
            f"which is too little for {limits.dtype}. {advice}."
        )


def _column(name: str, values: np.ndarray) -> Float[Array, "steps features"]:
    if values.ndim > 2:
        raise InputError(f"The column {name} must hold numbers, as (steps,) or (steps, features).")
    if (np.abs(values.astype(float)) >= _LARGEST).any():
        raise InputError(f"The column {name} has a value beyond 1e15. Mark a missing value with NaN.")
    _require_precision(f"The column {name}", values := values.reshape(len(values), -1))
    return jnp.asarray(values, float)


def _unpad(
    given: dict[str, Any], lengths: ArrayLike | None, exact: bool = False
) -> tuple[dict[str, np.ndarray], np.ndarray, dict[str, Names]]:
    """Each argument's real steps end to end, the sequences' lengths, and the names of any frames' columns.

    With `exact`, only a rectangular array may be padded.
    """
    arrays, names = {}, {}
    try:
        for name, value in given.items():
            arrays[name], own = matched_arrays(value)
            if own and name not in ("words", "has_gaze"):
                names[name.removeprefix("the column ")] = own
        found = {name: np.array([len(item) for item in items], int) for name, items in arrays.items()}
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
    except (TypeError, ValueError) as error:
        raise InputError("Give one rectangular array for each sequence, with steps as its rows.") from error
    sizes = next(iter(found.values())) if lengths is None else np.asarray(lengths)
    if sizes.ndim != 1 or not len(sizes) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise InputError("There must be at least one sequence, each with a whole number of steps above 0.")
    flat = {}
    for name, items in arrays.items():
        if len(items) != len(sizes):
            raise InputError(f"{name} has {len(items)} sequences, where {len(sizes)} were expected.")
        may_pad = lengths is not None and not (exact and (found[name] != sizes.max()).any())
        wrong = np.flatnonzero(found[name] < sizes if may_pad else found[name] != sizes)
        if len(wrong):
            at = wrong[0]
            raise InputError(f"Sequence {at} of {name} has {found[name][at]} steps, not {sizes[at]}.")
        if len({item.shape[1:] for item in items}) > 1:
            raise InputError(
                f"The sequences of {name} differ in their number of columns. Are they transposed?"
            )
        flat[name] = np.concatenate([item[:size] for item, size in zip(items, sizes, strict=True)])
    return flat, sizes.astype(int), names
