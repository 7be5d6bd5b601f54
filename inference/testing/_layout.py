"""Data that are small enough to test on."""

from collections.abc import Mapping

import numpy as np

from gazezoo.models import InputError, Sequences
from gazezoo.models.toolkit.checks import require_count

_LENGTHS = 6, 4


def tiny_layout(
    num_features: int = 2,
    vocabulary_size: int = 0,
    *,
    columns: Mapping[str, int] | None = None,
    words: tuple[str, ...] = ("words",),
    groups: bool = False,
    topic_per: str = "word",
) -> Sequences:
    """Return data to test on: two ragged sequences in two contexts, with steps of every kind.

    Only their shape matters, since the tests draw the values. The gaze is all ones, so default
    priors are of unit scale, and there are two categories. Either number may be 0, for no gaze or no words.

    Examples:
        >>> tiny_layout(0, columns={"pupil": 1})
        Sequences(2 sequences, 10 steps, columns pupil)

    Args:
        columns: The number of features of each further column. The values are standard normal. A
            stream draws its own in their place, and a covariate keeps them. The tests leave every third value
            of a stream's column missing, unless the stream refuses that.
        words: The names of the channels of words.
        groups: Put each sequence in a group of its own.
        topic_per: As in `Sequences.from_arrays`.
    """
    require_count("num_features", num_features, 0)
    require_count("vocabulary_size", vocabulary_size, 0)
    if not isinstance(columns, Mapping | None):
        raise InputError(f'columns maps names to numbers of features, as in {{"pupil": 1}}, not {columns!r}.')
    rng, values = np.random.default_rng(0), {}
    for name, width in (columns or {}).items():
        require_count(f"The number of features of {name}", width)
        values[name] = [rng.normal(size=(length, width)) for length in _LENGTHS]
    spoken = [[[0, 0], [-1, -1], [0, -1], [-1, -1], [0, 0], [-1, -1]], [[0, -1], [0, 0], [-1, -1], [0, -1]]]
    return Sequences.from_arrays(
        [np.ones((length, num_features)) for length in _LENGTHS] if num_features else None,
        dict.fromkeys(words, spoken) if vocabulary_size else None,
        has_gaze=[[1, 1, 1, 0, 1, 1], [0, 1, 1, 1]] if num_features else None,
        context=[0, 1],
        group=[0, 1] if groups else None,
        vocabulary_size=vocabulary_size or None,
        topic_per=topic_per,
        columns=values,
    )
