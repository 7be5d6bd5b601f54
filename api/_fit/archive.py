"""A whole fit as the content of its archive, and back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from gazezoo._fit import storage
from gazezoo._fit.result import FitResult
from gazezoo._fit.tables import FitTables
from gazezoo.features._study import Study, encode, encoding_of, tables_of
from gazezoo.models import SequenceModel, Sequences

_PLAIN = "summary", "settings", "seed"


def pack_fit(fit: FitResult, kind: str, model: Any) -> storage.Plain:
    """`model` is the model as plain values. A phase study stores even bare arrays as tables."""
    if kind == "phases" or (isinstance(fit.data, Study) and fit.data._tables is not None):
        encoding = storage.pack_encoding(encoding_of(fit.data))
        data = {"data": storage.pack_tables(fit._tables), "encoding": encoding}
    else:
        data = {"arrays": storage.pack_arrays(fit.data)}
    return {
        "identity": fit._identity,
        "progress": storage.pack_run(fit._run),
        "model": model,
        **data,
        **{name: getattr(fit.data, name) for name in ("columns", "feature_names", "origin")},
        "tables": {name: getattr(fit, name) for name in FitTables._fields},
        "representative_draw": fit._chosen,
        **{name: getattr(fit, name) for name in _PLAIN},
    }


def unpack_fit(plain: storage.Plain, model_for: Callable[[Sequences], SequenceModel]) -> dict[str, Any]:
    """The fields of a `FitResult`."""
    names = {channel: tuple(own) for channel, own in plain.get("feature_names", {}).items()}
    kept: dict[str, Any] = {"feature_names": names, "origin": tuple(plain.get("origin", ()))}
    if "arrays" in plain:
        train = replace(storage.unpack_arrays(plain["arrays"]), **kept)
        whole = tables_of(train)
    else:
        whole, held = storage.unpack_tables(plain["data"]), plain["tables"]["trials"]["held_out"].to_numpy()
        train = encode(whole.select(~held), storage.unpack_encoding(plain["encoding"]))
    train = replace(train, columns=jax.device_put(plain.get("columns", {})), **kept)
    model = model_for(train)
    return {
        **plain["tables"],
        **{name: plain[name] for name in _PLAIN},
        "model": model,
        "data": train,
        "_run": storage.unpack_run(plain["progress"], model, train),
        "_tables": whole,
        "_chosen": plain["representative_draw"],
        "_identity": plain["identity"],
    }
