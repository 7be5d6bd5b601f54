"""Whether the methods of an emission family describe one model, which is also the one that samplers see."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gazezoo.inference.testing._batches import in_batches, raw_keys, typed
from gazezoo.inference.testing._verdict import Verdict, paired_score
from gazezoo.models import Family, InputError, Sequences
from gazezoo.models._base.blocks import Blocks
from gazezoo.models.toolkit import emissions
from gazezoo.models.toolkit.checks import require_count
from gazezoo.models.toolkit.metropolis import take

_POINTS, _TOLERANCE = 4, 1e-2
_Rows = Float[Array, "points row"]


def _differ(a: Any, b: Any) -> Bool[Array, ""]:
    """By more than rounding, which goes with the largest entry."""
    a, b = (jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(tree)]) for tree in (a, b))
    return ~(jnp.abs(a - b) <= _TOLERANCE * jnp.abs(b) + 1e-4 * (1 + jnp.abs(b).max())).all()


def _gathered(family: Family, rows: _Rows) -> Any:
    return take(family.gather_segments(rows, jnp.zeros(len(rows), jnp.int32), 1), 0)


def _fit(family: Family, component: Any, rows: _Rows) -> Float[Array, ""]:
    return jax.vmap(family.log_density, (None, 0))(component, rows).sum()


def _identities(family: Family, rows: _Rows, nothing: Any, centre: Array, other: Array) -> dict[str, Array]:
    """Where what the samplers work out differs from what the public methods give."""
    parts = family.gather_segments(rows, jnp.arange(len(rows)) % 2, 3)
    a, b, empty = (take(parts, index) for index in range(3))
    blocks = Blocks.of(jnp.arange(len(rows)) % 2, 3)
    in_blocks = family.gather_blocks(blocks.lay_out(rows), blocks, blocks.real.astype(float))
    of_a, of_b, whole = (family.summarise(some) for some in (rows[::2], rows[1::2], rows))
    singly = reduce(family.combine, map(family.statistics, rows), nothing)

    def marginal(statistics: Any, at: Array = centre) -> Array:
        return family.log_marginal_around(statistics, at)

    def unlike(ours: Array, *terms: Array) -> Array:
        return ~(jnp.abs(ours - sum(terms)) <= 1e-3 * (1 + sum(map(jnp.abs, terms))))

    fit = family.log_centre_fit(whole, centre) - family.log_centre_fit(whole, other)
    split = family.log_split_ratio(a, b, centre)
    return {
        "summarise, against the samplers' statistics (see combine)": _differ(
            (a, b, empty), (of_a, of_b, nothing)
        )
        | _differ(in_blocks, parts),
        "combine, against summarise": _differ(family.combine(a, b), whole) | _differ(singly, whole),
        "log_marginal, against the samplers' ratio for a split": unlike(
            split, marginal(of_a), marginal(of_b), -marginal(whole)
        ),
        "log_marginal, against the samplers' fit of a centre": unlike(
            fit, marginal(whole), -marginal(whole, other)
        ),
    }


def _conjugacy(
    keys: Iterator[PRNGKeyArray], family: Family, rows: _Rows, centre: Array, true: Any, unrelated: Any
) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for size in (1, 3):
        statistics = _gathered(family, rows[:size])
        drawn = family.draw_around(next(keys), statistics, centre)
        marginal = family.log_marginal_around(statistics, centre)
        of_true, of_drawn, of_unrelated = (_fit(family, one, rows[:size]) for one in (true, drawn, unrelated))
        point, inputs = family.inputs().split(rows[size])
        next_point = family.simulate_given(next(keys), drawn, inputs)
        found |= {
            f"draw, by its fit to {size}": jnp.arcsinh(of_drawn) - jnp.arcsinh(of_true),
            f"draw, by its point after {size}": (jnp.arcsinh(next_point) - jnp.arcsinh(point)).sum(),
            f"log_marginal of {size}": jax.nn.sigmoid(marginal - of_true)
            - jax.nn.sigmoid(of_unrelated - marginal),
        }
    return found


def _sweeps_draw(
    key: PRNGKeyArray, family: Family, data: Sequences, centre: Array, true: Any
) -> dict[str, Array]:
    """The change in one state's centre and component, when they are updated as in a sweep."""
    first = jnp.zeros(_POINTS, jnp.int32)
    statistics = emissions.component_statistics(family, data.channels["gaze"], data, first, first, (1, 1))
    centres, components = emissions.draw_centres_and_components(
        key, family, statistics, jnp.ones((1, 1), bool), centre[None]
    )

    def describe(centre: Array, component: Any) -> dict[str, Array]:
        return {
            "draw in a sweep, by its fit": jnp.arcsinh(
                _fit(family, component, emissions.rows(family, data.channels["gaze"], data))
            ),
            "draw in a sweep, by its centre's fit": jnp.arcsinh(
                emissions.log_marginals(family, statistics, centre[None]).sum()
            ),
            "draw in a sweep, by its centre": jnp.arcsinh(centre).sum(),
            "draw in a sweep, by its centre's prior": jnp.arcsinh(family.log_centre_prior(centre)),
        }

    new = describe(centres[0], take(take(components, 0), 0))
    return {name: new[name] - old for name, old in describe(centre, true).items()}


def family_test(family: Family, num_features: int = 1, *, num_draws: int = 10_000, seed: int = 0) -> Verdict:
    """Whether a family's methods agree with each other, and with what the samplers work out from them.

    Components are drawn from the prior, and four points from each, in order and with standard normal
    covariates if the family has inputs. The scores named `draw` compare the true component with a
    posterior draw, which must have the same law. Those named `log_marginal of` use the ratio r of the
    points' density to their marginal: the mean of 1 / (1 + r) under the true component must equal that
    of r / (1 + r) under an unrelated one. Those with `against` count the draws in which two ways to one
    number disagree. A family with no conjugate prior has only the scores of its `draw in a sweep`.
    """
    if not isinstance(family, Family):
        raise InputError(f"Expected an instance of a Family, not {family!r}.")
    require_count("num_features", num_features)
    require_count("num_draws", num_draws, 100)
    require_count("seed", seed, 0)
    inputs, like = family.inputs(), Sequences.from_arrays(np.zeros((1, _POINTS, num_features)))
    like = like.with_columns(**{name: np.zeros((1, _POINTS, n)) for name, n in inputs.columns.items()})

    @in_batches
    def differences(key: Array) -> dict[str, Array]:
        keys = iter(jax.random.split(typed(key), 10 + len(inputs.columns)))
        centre, other = (family.draw_centre(next(keys)) for _ in range(2))
        nothing = emissions.no_statistics(family, num_features, ())
        true, unrelated = (family.draw_around(next(keys), nothing, centre) for _ in range(2))
        point = jax.eval_shape(family.simulate_given, typed(key), true, jnp.zeros(inputs.size(num_features)))
        if point.shape != (num_features,):
            raise InputError(f"simulate gave a point of shape {point.shape}, not ({num_features},).")
        columns = {name: jax.random.normal(next(keys), (_POINTS, n)) for name, n in inputs.columns.items()}
        data, each = like.with_values(**columns), jax.tree.map(lambda x: jnp.stack([x] * _POINTS), true)
        data = data.with_channels(
            gaze=emissions.draw_points(next(keys), family, each, data.channels["gaze"], data)
        )
        found = _sweeps_draw(next(keys), family, data, centre, true) if centre.size else {}
        if family.is_conjugate:
            rows = emissions.rows(family, data.channels["gaze"], data)
            found |= _conjugacy(keys, family, rows, centre, true, unrelated)
            found |= _identities(family, rows, nothing, centre, other)
        return found

    changes = differences(raw_keys(np.random.default_rng(seed), num_draws))
    scores = {name: paired_score(x) for name, x in changes.items() if x.any()}
    return Verdict(scores, {name: float((x != 0).mean()) for name, x in changes.items()}, {}, 0.0, 0)
