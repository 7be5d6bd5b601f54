"""Refusing a family whose statistics the samplers would pool in a way that it does not mean."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gazezoo.models import InputError
from gazezoo.models._families.family import Family
from gazezoo.models._families.gaussian import Moments
from gazezoo.models._families.product import Product
from gazezoo.models.toolkit.checks import is_traced

_SAMPLE = 16


def require_pooling(family: Family, rows: Float[Array, "n row"]) -> None:
    """The samplers pool statistics with `combine`, for all components at once, and not with `summarise`."""
    name = type(family).__name__
    if isinstance(family, Product):
        for part, own in family.part_rows(rows)[0].items():
            require_pooling(family.parts[part], own)
    if type(family).combine is Family.combine:
        shapes = jax.eval_shape(family.statistics, jax.ShapeDtypeStruct(rows.shape[1:], rows.dtype))
        parts = jax.tree.leaves(shapes, lambda part: isinstance(part, Moments))
        if any(isinstance(part, Moments) for part in parts):
            raise InputError(
                f"{name} uses a Gaussian's statistics, which do not add. Give it a method combine(a, b) that "
                "calls the Gaussian's."
            )
    if type(family).summarise is Family.summarise or any(map(is_traced, jax.tree.leaves((family, rows)))):
        return
    with jax.ensure_compile_time_eval():
        sample = jnp.asarray(np.asarray(rows)[:: -(-len(rows) // _SAMPLE)])
        own = jax.tree.leaves(family.summarise(sample))
        pooled = jax.tree.leaves(jax.jit(Family.summarise)(family, sample))
    if list(map(np.shape, own)) != list(map(np.shape, pooled)) or not all(
        np.allclose(a, b, 1e-3, 1e-3 * np.abs(b).max(initial=0)) for a, b in zip(own, pooled, strict=True)
    ):
        raise InputError(
            f"The samplers pool statistics with combine(a, b), which by default adds them, and {name}'s "
            "summarise gives something else. Write statistics and combine, and leave summarise out."
        )
