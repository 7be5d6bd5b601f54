"""A whole fit as the content of its archive, and back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gazezoo._fit import storage
from gazezoo._fit.result import FitResult
from gazezoo._fit.tables import FitTables
from gazezoo.features._study import Study, encode, encoding_of, tables_of, with_fields
from gazezoo.models import SequenceModel, Sequences

_PLAIN = "summary", "settings", "seed"


def pack_fit(fit: FitResult, kind: str, model: Any) -> storage.Plain:
    """`model` is the model as plain values. A phase study stores even bare arrays as tables."""
    data: storage.Plain = {
        "sequences": {name: getattr(fit.data, name) for name in ("lengths", "context", "group")}
    }
    channels = fit.data.channels
    if kind == "phases" or (isinstance(fit.data, Study) and fit.data._tables is not None):
        encoding, gaze = storage.pack_encoding(encoding_of(fit.data)), fit.data.channel("gaze")
        data = {
            "data": storage.pack_tables(fit._tables),
            "encoding": encoding,
            "gaze": {"names": gaze.names, "origin": gaze.origin},
        }
        channels = {name: one for name, one in channels.items() if name not in ("gaze", "words")}
    return {
        "identity": fit._identity,
        "progress": storage.pack_run(fit._run, fit.model),
        "model": model,
        **data,
        "channels": {name: storage.pack_channel(one) for name, one in channels.items()},
        "tables": {name: getattr(fit, name) for name in FitTables._fields},
        "representative_draw": fit._chosen,
        **{name: getattr(fit, name) for name in _PLAIN},
    }


def unpack_fit(plain: storage.Plain, model_for: Callable[[Sequences], SequenceModel]) -> dict[str, Any]:
    """The fields of a `FitResult`."""
    if "sequences" in plain:
        train = Sequences.from_channels(channels={}, **plain["sequences"])
    else:
        whole, held = storage.unpack_tables(plain["data"]), plain["tables"]["trials"]["held_out"].to_numpy()
        train = encode(whole.select(~held), storage.unpack_encoding(plain["encoding"]))
        train = with_fields(train, "gaze", **{name: tuple(own) for name, own in plain["gaze"].items()})
    channels = {
        name: storage.unpack_channel(one, np.asarray(train.lengths))
        for name, one in plain["channels"].items()
    }
    train = replace(train, channels=train.channels | channels)
    whole = tables_of(train) if "sequences" in plain else whole
    model = model_for(train)
    return {
        **plain["tables"],
        **{name: plain[name] for name in _PLAIN},
        "model": model,
        "data": train,
        "_run": storage.unpack_run(plain["progress"], model),
        "_tables": whole,
        "_chosen": plain["representative_draw"],
        "_identity": plain["identity"],
    }
