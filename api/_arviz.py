"""ArviZ 0.23 and 1.x behind one face."""

import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import Shaped


def load_arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Version 0.23 announces its successor on import.
        import arviz
    return arviz  # type: ignore[no-any-return, unused-ignore]


def inference_data(
    posterior: Mapping[str, Shaped[np.ndarray, "chains draws ..."]],
    log_likelihood: Mapping[str, Shaped[np.ndarray, "chains draws ..."]] | None = None,
    **axes: Any,
) -> Any:
    """`axes` are ArviZ's `coords` and `dims`."""
    arviz, groups = load_arviz(), {"posterior": dict(posterior)}
    if log_likelihood is not None:
        groups["log_likelihood"] = dict(log_likelihood)
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **axes)
    return arviz.from_dict(groups, **axes)
