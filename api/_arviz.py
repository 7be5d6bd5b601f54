"""ArviZ 0.23 and 1.x behind one face."""

import warnings
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import Shaped


def load_arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Version 0.23 announces its successor on import.
        import arviz
    return arviz  # type: ignore[no-any-return, unused-ignore]


def inference_data(groups: dict[str, dict[str, Shaped[np.ndarray, "..."]]], **axes: Any) -> Any:
    """`groups` has the "posterior" and any others, by name. `axes` are ArviZ's `coords` and `dims`."""
    arviz = load_arviz()
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **axes)
    return arviz.from_dict(groups, **axes)
