"""Posterior intervals for how groups differ in their movement among the eye states. None is adjusted."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._fit.alignment import aligned_draws
from gazezoo._fit.newcomers import transition_counts
from gazezoo._fit.result import FitResult
from gazezoo._people.group_posteriors import Measures, across_people, as_one_process, renumbered
from gazezoo.inference._phase.sweep import Draw

_SAMPLES = 8000
SCHEMA: dict[str, Any] = {
    "measure": pl.String,
    **dict.fromkeys(("state", "to_state"), pl.Int64),
    **dict.fromkeys(("group", "other"), pl.String),
    **dict.fromkeys(("group_mean", "other_mean", "difference", "low", "high", "p_greater"), pl.Float64),
}


def posterior_differences(
    fit: FitResult,
    members: dict[str, Int[np.ndarray, " matrices"]],
    person: Int[np.ndarray, " trials"] | None,
) -> pl.DataFrame:
    """A group's members are people, given each training trial's `person`, or else one of the model's."""
    posteriors = _posteriors(np.random.default_rng(fit.seed), fit, list(members.values()), person)
    rows = [
        row
        for (group, ours), (other, theirs) in itertools.combinations(zip(members, posteriors, strict=True), 2)
        for row in _differences(group, other, ours, theirs)
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _prior(fit: FitResult, draw: Draw, group: int, slots: Int[np.ndarray, " states"]) -> np.ndarray:
    states, gaze = fit.model._with_learned(draw.parameters.concentrations).states, draw.parameters.gaze
    assert gaze is not None
    base = np.asarray(states.transition_concentration) * np.exp(np.asarray(gaze.shared.log_weights)[slots])
    return np.asarray(base + np.asarray(states.stickiness)[group] * np.eye(len(slots)), float)


def _posteriors(
    rng: np.random.Generator,
    fit: FitResult,
    members: list[Int[np.ndarray, " matrices"]],
    person: np.ndarray | None,
) -> list[Measures]:
    """Staying and entropy ignore labels, and pool all chains. The rest are the reported chain's."""
    chains, best = fit._draws, fit.summary["best_chain"] - 1
    data = fit.data if person is None else replace(fit.data, group=jnp.asarray(person))
    owners = fit.model.states.num_groups if person is None else int(person.max()) + 1
    size = math.ceil(_SAMPLES / len(chains[0]))
    overall: list[list[Measures]] = [[] for _ in members]
    by_state: list[list[Measures]] = [[] for _ in members]
    for chain, draws in enumerate(chains):
        for draw, aligned in zip(draws, aligned_draws(fit)[chain], strict=True):
            first = np.sort(np.unique(np.asarray(draw.labels.state), return_index=True)[1])
            slots = np.asarray(draw.labels.state)[first]
            counts = transition_counts(draw, data, owners)
            counts = counts[:, :, np.append([0], slots + 1)][..., slots]
            for own, pooled, reported in zip(members, overall, by_state, strict=True):
                if person is not None:
                    found = across_people(rng, size, counts[own].sum(1))
                else:
                    found = as_one_process(rng, size, counts[own[0]], _prior(fit, draw, own[0], slots))
                pooled.append(found._replace(share=np.zeros((size, 0)), transition=np.zeros((size, 0, 0))))
                if chain == best:
                    reported.append(renumbered(found, aligned.state[first], fit.summary["n_states"]))

    def joined(parts: list[Measures]) -> Measures:
        return Measures(*map(np.concatenate, zip(*parts, strict=True)))

    return [Measures(*joined(a)[:2], *joined(b)[2:]) for a, b in zip(overall, by_state, strict=True)]


def _differences(group: str, other: str, ours: Measures, theirs: Measures) -> Iterator[tuple[Any, ...]]:
    """A measure that most draws leave undefined, such as one of a state that a group lacks, has no row."""
    for measure, first, second in zip(Measures._fields, ours, theirs, strict=True):
        for cell in np.ndindex(first.shape[1:]):
            pair: Float[np.ndarray, "2 samples"] = np.stack([first[:, *cell], second[:, *cell]])
            if (defined := np.isfinite(pair).all(0)).mean() > 0.5:
                # Medians, because with two people a group the posterior has no mean.
                a, b = np.median(pair[:, defined], axis=1)
                gap = pair[0, defined] - pair[1, defined]
                states = (*(number + 1 for number in cell), None, None)[:2]
                greater = np.sign(gap).mean() / 2 + 0.5
                values = np.round([a, b, a - b, *np.quantile(gap, [0.025, 0.975]), greater], 4)
                yield measure, *states, group, other, *values.tolist()
