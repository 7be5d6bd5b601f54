"""Whether the five methods of an emission family describe one model."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gazezoo.inference.testing._batches import in_batches, raw_keys, typed
from gazezoo.inference.testing._verdict import Verdict, paired_score
from gazezoo.models import Family
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase.emissions import no_statistics


def family_test(family: Family, num_features: int = 1, *, num_draws: int = 10_000, seed: int = 0) -> Verdict:
    """Whether a family's methods agree with each other, with no sampler involved.

    Components are drawn from the prior, and 1 or 3 points from each. The scores named `draw`
    compare the true component with a posterior draw, which must have the same law. Those named
    `log_marginal` use the ratio r of the points' density to their marginal: the mean of 1 / (1 + r)
    under the true component must equal that of r / (1 + r) under an unrelated one.
    """
    if not isinstance(family, Family):
        raise InputError(f"Expected an instance of a Family, not {family!r}.")
    require_count("num_features", num_features)
    require_count("num_draws", num_draws, 100)

    @in_batches
    def differences(key: Array) -> dict[str, Array]:
        keys = iter(jax.random.split(typed(key), 8))
        centre, nothing = family._prior_centre(next(keys)), no_statistics(family, num_features, ())
        true, unrelated = (family._draw(next(keys), nothing, centre) for _ in range(2))
        every = jax.vmap(family.simulate, (0, None))(jax.random.split(next(keys), 4), true).astype(float)
        if every.shape[1:] != (num_features,):
            raise InputError(f"simulate gave a point of shape {every.shape[1:]}, not ({num_features},).")
        found: dict[str, Array] = {}
        for size in (1, 3):
            statistics = family.summarise(every[:size])
            drawn = family._draw(next(keys), statistics, centre)
            of_true, of_drawn, of_unrelated = (
                jax.vmap(family.log_density, (None, 0))(one, every)[:size].sum()
                for one in (true, drawn, unrelated)
            )
            marginal, next_point = (
                family._log_marginal(statistics, centre),
                family.simulate(next(keys), drawn),
            )
            found |= {
                f"draw, by its fit to {size}": jnp.arcsinh(of_drawn) - jnp.arcsinh(of_true),
                f"draw, by its point after {size}": (jnp.arcsinh(next_point) - jnp.arcsinh(every[-1])).sum(),
                f"log_marginal of {size}": jax.nn.sigmoid(marginal - of_true)
                - jax.nn.sigmoid(of_unrelated - marginal),
            }
        return found

    changes = differences(raw_keys(np.random.default_rng(seed), num_draws))
    scores = {name: paired_score(x) for name, x in changes.items() if x.any()}
    return Verdict(scores, {name: float((x != 0).mean()) for name, x in changes.items()}, {}, 0.0, 0)
