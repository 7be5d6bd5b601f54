"""Plain arrays, documents and count matrices as `Sequences`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from gazezoo._fit.frames import of_frames, roles_of
from gazezoo._fit.origin import choose_origin
from gazezoo.features._read.account import accounting
from gazezoo.features._read.options import Options
from gazezoo.features._read.source import find_sources
from gazezoo.features._read.table import Field
from gazezoo.features._study import Study, encode, encoding_of, tables_of, with_fields
from gazezoo.models import HMM, HSMM, FiniteStates, HDPTopics, InputError, SequenceModel, Sequences
from gazezoo.models._base.frames import Names, as_array, by_number, matched_arrays, names_of, places_of

_FORMS = "Give an array of (steps, features), a list of such arrays, or Sequences."


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_text(value: Any) -> bool:
    listed = _is_list(value) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return listed and any(isinstance(item, str) for item in value)


def _as_arrays(data: Any, like: Sequences | None) -> tuple[list[np.ndarray], Names]:
    """Nested lists of one shape count as that array. In any other list, each item is a sequence."""
    is_nested = _is_list(data) and all(map(_is_list, data)) and len(set(map(len, data))) == 1
    is_several = _is_list(data) and not is_nested and not any(_is_scalar(item) for item in data)
    try:
        fitted = () if like is None else like.channel("gaze").names
        arrays, names = matched_arrays(data if is_several else [data], fitted)
    except InputError:
        raise
    except ValueError:
        raise InputError(f"The rows of a sequence differ in length. {_FORMS}") from None
    if not is_several and arrays[0].ndim == 3:
        arrays = list(arrays[0])
    if any(array.ndim > 2 for array in arrays):
        raise InputError(f"The data have too many axes. {_FORMS}")
    if not arrays or not all(array.size and array.ndim for array in arrays):
        raise InputError(f"Expected numbers, and the data or one of their sequences are empty. {_FORMS}")
    return [array.reshape(len(array), -1).astype(float) for array in arrays], names


def _keeping_gaps(model: Any) -> list[str]:
    """Return the streams whose states go on through steps without values."""
    if isinstance(model, type):
        return ["gaze"] if issubclass(model, HMM | HSMM) else []
    return [name for name, stream in model.streams.items() if isinstance(stream, FiniteStates)]


def _of_points(data: Any, model: Any, like: Sequences | None, settings: Mapping[str, Any]) -> Sequences:
    roles, others = roles_of(model, like, settings), dict[str, Any]()
    if roles and (like is None or roles[1] or names_of(data[0] if _is_list(data) and data else data)):
        arrays, names, others = of_frames(data, *roles)
    else:
        arrays, names = _as_arrays(data, like)
    for number, array in enumerate([] if _keeping_gaps(model) else arrays):
        for step, feature in np.argwhere(np.isnan(array))[:1]:
            place = f" in {names[feature]!r}" if len(names) == array.shape[1] else ""
            raise InputError(
                f"Step {step} of sequence {number} has a missing value{place}. To keep such steps, give "
                "Sequences.from_arrays(list_of_arrays, allow_missing=True)."
            )
    origin = () if like is None else like.channel("gaze").origin
    if isinstance(model, type) and len({array.shape[1] for array in arrays}) == 1 and len(arrays[0]):
        emissions = by_number(settings.get("emissions", "gaussian"), names)
        origin = choose_origin(np.concatenate(arrays), {**settings, "emissions": emissions})
    arrays = [x - origin if x.shape[1] == len(origin) else x for x in arrays]
    naming = others.pop("naming", {})
    found = replace(Sequences.from_arrays(arrays, allow_missing=True, **others), naming=naming)
    return with_fields(found, "gaze", names=names, origin=origin)


def _is_scalar(value: Any) -> bool:
    return not _is_list(value) and not np.ndim(value)


def _of_words(
    documents: Sequence[np.ndarray], vocabulary: Sequence[str], like: Sequences | None
) -> Sequences:
    """Each word is a step. An empty document has one step with no word, and so keeps its place."""
    words = [document if len(document) else np.array([-1]) for document in documents]
    data = Sequences.from_arrays(words=words, vocabulary_size=len(vocabulary))
    if like is None and not data.num_words:
        raise InputError("The documents have no words.")
    data = with_fields(data, "words", categories=tuple(vocabulary))
    return data if like is None else encode(tables_of(data), encoding_of(like))


def _of_documents(documents: Any, like: Sequences | None) -> Sequences:
    if _is_text(documents):
        raise InputError(
            "Each document must be a list of words, not one string. Give [text.split() for text in texts]."
        )
    for index, document in enumerate(documents):
        if _is_scalar(document) or not all(isinstance(word, str) for word in document):
            raise InputError(f"Document {index} is not a list of strings alone.")
    vocabulary = sorted({str(word) for document in documents for word in document})
    number = {word: index for index, word in enumerate(vocabulary)}
    return _of_words([np.array([number[word] for word in one], int) for one in documents], vocabulary, like)


def _of_counts(data: Any, like: Sequences | None) -> Sequences:
    """A table's column names are its words."""
    if _is_list(data) or len(np.shape(data)) != 2:
        raise InputError(
            "A topic model takes documents as lists of strings, or an array of counts of (documents, words). "
            "Numbered words go through Sequences.from_arrays(words=...)."
        )
    counts = sparse.csr_array(data if sparse.issparse(data) else as_array(data).astype(float))
    values = counts.data.astype(float)
    if not (np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all():
        raise InputError("A matrix of counts holds whole numbers from 0. Weights such as TF-IDF will not do.")
    vocabulary = names_of(data) or tuple(map(str, range(counts.shape[1])))
    if like is not None and not names_of(data):
        if len(vocabulary) != like.vocabulary_size:
            raise InputError(
                f"The fit knows {like.vocabulary_size} words, and the counts have {len(vocabulary)} columns."
            )
        vocabulary = encoding_of(like).vocabulary
    # Counts have no order. A document's score is an approximation, which sorted words would bias.
    rows = (slice(*ends) for ends in zip(counts.indptr[:-1], counts.indptr[1:], strict=True))
    words = (np.sort(np.repeat(counts.indices[row], values[row].astype(int))) for row in rows)
    return _of_words([np.random.default_rng(0).permutation(one) for one in words], vocabulary, like)


def _is_unscaled(scaler: Any) -> bool:
    return not (np.any(scaler.mean) or np.any(scaler.scale != 1) or any(scaler.is_saccade))


def _of_any(
    data: Any, model: SequenceModel | type[SequenceModel], like: Sequences | None, settings: Mapping[str, Any]
) -> Sequences:
    if _is_text(data) or (_is_list(data) and any(map(_is_text, data))):
        return _of_documents(data, like)
    if isinstance(model, type):
        takes_counts = issubclass(model, HDPTopics)
    else:
        takes_counts = list(model.streams) == ["words"]
        if takes_counts and model.num_phases > 1:
            raise InputError("Phases need the words in order. Give lists of strings, or Sequences.")
    if takes_counts:
        return _of_counts(data, like)
    if sparse.issparse(data):
        raise InputError("A sparse matrix is taken as counts of words, for HDPTopics. Give a dense array.")
    if isinstance(like, Study) and (scaler := encoding_of(like).scaler) and not _is_unscaled(scaler):
        raise InputError("The fit scaled its features. Prepare new tables with align(..., like=fit.data).")
    return _of_points(data, model, like, settings)


def _on_the_terms_of(like: Sequences, data: Sequences) -> Sequences:
    """Return the data with each channel's features in the order of `like`, and measured from its origin."""
    for name in data.channels.keys() & like.channels.keys():
        new, fitted = data.channels[name], like.channels[name]
        if new.names and fitted.names and new.names != fitted.names:
            places = places_of(fitted.names, new.names, f"the new {name}", "the fit")
            origin = new.origin and tuple(new.origin[at] for at in places)
            new = replace(new, values=new.values[:, places], names=fitted.names, origin=origin)
        if new.origin != fitted.origin and new.values.shape[1:] == fitted.values.shape[1:]:
            shifted = np.asarray(new.values, float) + (new.origin or 0) - (fitted.origin or 0)
            new = replace(new, values=jnp.asarray(shifted, float), origin=fitted.origin)
        if new is not data.channels[name]:
            data = replace(data, channels=data.channels | {name: new})
    return data


def as_sequences(
    data: Any,
    model: SequenceModel | type[SequenceModel],
    like: Sequences | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Sequences:
    """The data as `Sequences`. The model says whether a matrix holds points or counts.

    Words take the numbers of those in `like`, and features its order and origin. Plain data belong to none
    of its several groups or contexts. `settings` are those that a model's class will be given, with
    the columns `sequence` and `group`.
    """
    if isinstance(data, Sequences):
        found = data if like is None else _in_the_groups_of(like, _on_the_terms_of(like, data))
    else:
        found = _of_no_group(_of_any(data, model, like, settings or {}), like)
    if not found.naming and {"sequence", "group"} & set(settings or ()):
        raise InputError("sequence and group name columns, so give them only with a data frame of numbers.")
    for name in () if isinstance(found, Study) else filter(found.has, _keeping_gaps(model)):
        if not found.channels[name].is_complete and found.channels[name].phrase is None:
            every = {"step": jnp.arange(found.num_steps, dtype=jnp.int32), "timeline": found.timeline}
            every |= {"values": found.column(name), "items": found.steps, "is_complete": True}
            found = with_fields(found, name, **every)
    return found


def _in_the_groups_of(like: Sequences, data: Sequences) -> Sequences:
    """Return the data with the numbers that a frame's fit gave its people. Unnamed people are new."""
    known = list(like.naming.get("groups", ()))
    if len(known) < 2 or (data.num_groups > 1 and "people" not in data.naming):
        return data
    people = data.naming.get("people", [None] * data.num_sequences)
    group = jnp.array([known.index(one) if one in known else -1 for one in people], jnp.int32)
    return replace(data, group=group, num_groups=len(known), naming=data.naming | {"groups": known})


def _of_no_group(found: Sequences, like: Sequences | None) -> Sequences:
    if like is not None and like.num_groups > 1 and not found.naming:
        found = replace(found, group=jnp.full_like(found.group, -1))
    if like is not None and like.num_contexts > 1:
        found = replace(found, context=jnp.full_like(found.context, -1))
    return found


def of_table(path: str, like: Sequences) -> Any:
    """Return a file's rows as the steps of data like these. A column `sequence` may say whose each is.

    A channel is found by the names of its features. Without any, one feature has the channel's name, and
    several are numbered, as in left_1. The gaze alone may also be all the columns, in their order. A fit to a
    frame with columns for its sequences, groups or covariates gets a frame with those.
    """
    with accounting(None) as account:
        source, *others = find_sources(path, Options(), account)
    fields, given = {}, [name for name in source.table.columns if name != "sequence"]
    numbers = {name: one for name, one in like.channels.items() if one.phrase is None}
    if others or not numbers:
        raise InputError("--data takes one table, for a fit to numbers. Give transcripts with --words.")
    for name, channel in numbers.items():
        size = channel.values.shape[1]
        numbered = [name] if size == 1 else [f"{name}_{n + 1}" for n in range(size)]
        fields[name] = list(channel.names) or numbered
        is_bare = list(numbers) == ["gaze"] and not channel.names
        if is_bare and len(given) == size and numbered != sorted(given):
            fields[name] = given
        if missing := [column for column in fields[name] if column not in given]:
            raise InputError(
                f"{source} lacks the fit's {', '.join(missing)}. Its columns are {', '.join(given)}."
            )
    wanted = {column: Field(column, "number") for own in fields.values() for column in own}
    if like.naming:
        keys = (x for x in (*like.naming["sequence"], *like.naming["group"]) if x in source.table.columns)
        return source.table.read(wanted | {name: Field(name, "text") for name in keys})
    rows = source.table.read(wanted | {"sequence": Field(source.table.find("sequence"), "text")})
    rows = rows if "sequence" in rows else rows.with_columns(sequence=1)
    if rows.is_empty() or rows["sequence"].rle_id().n_unique() != rows["sequence"].n_unique():
        raise InputError(f"{source} needs a row for each step, with the rows of each sequence together.")
    each = rows.partition_by("sequence", maintain_order=True)
    columns = {name: [own.select(names).to_numpy() for own in each] for name, names in fields.items()}
    found = Sequences.from_arrays(columns.pop("gaze", None), columns=columns, allow_missing=True)
    return _of_no_group(found, like)
