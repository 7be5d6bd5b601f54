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


def inference_data(posterior: Mapping[str, Shaped[np.ndarray, "chains draws ..."]]) -> Any:
    arviz = load_arviz()
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=dict(posterior))
    return arviz.from_dict({"posterior": dict(posterior)})
