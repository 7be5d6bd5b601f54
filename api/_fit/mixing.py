"""How well the chains agree on what a fit reports: its labels, shares, transitions, means and parameters."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float
from numpyro.diagnostics import effective_sample_size

from gazezoo._fit import summaries
from gazezoo._fit.alignment import pool_of
from gazezoo._fit.consensus import adjusted_rand, reliability
from gazezoo._fit.diagnostics import split_r_hat
from gazezoo._fit.draws import spaced, sums_by
from gazezoo._fit.kinds import markov_kinds, pooled_kinds, topic_kinds
from gazezoo._fit.quantities import of_part
from gazezoo._fit.result import FitResult
from gazezoo._fit.tables import ratio
from gazezoo.models import FiniteStates, MarkovPhases

LARGEST_R_HAT = 1.1
_DRAWS_COMPARED, _MOST_ROWS = 6, 20_000
_CLOSE, _GAP, _SETTLED_GAP = 0.8, 0.1, 0.2
# Halves of chains whose means have a smaller deviation agree, whatever their R-hat. The second is for a
# state's mean, in deviations of the data.
_OF_A_SHARE, _OF_A_MEAN = 0.02, 0.05
_FEWEST_ROWS = 10
"""A transition or a mean that rests on fewer steps is not judged."""


class Measure(NamedTuple):
    """The worst entry of one kind of number."""

    kind: str
    """Of label, or else the part whose parameter it is."""
    r_hat: float | None
    effective_size: float | None
    is_unsettled: bool


class Mixing(NamedTuple):
    agreement: dict[str, tuple[float, float]]
    """By kind, the adjusted Rand index between draws of different chains, and that within one."""
    measures: dict[str, Measure]
    """By names such as "state_shares"."""
    is_rising: bool
    """Whether most chains' log density still climbs after the warm-up."""

    @property
    def apart(self) -> list[str]:
        """The kinds on which chains agree less than one chain does with itself."""
        return [k for k, (between, within) in self.agreement.items() if between < min(_CLOSE, within - _GAP)]

    @property
    def unsettled(self) -> dict[str, Measure]:
        return {name: one for name, one in self.measures.items() if one.is_unsettled}

    @property
    def doubted(self) -> set[str]:
        return {*self.apart, *(one.kind for one in self.unsettled.values())}

    def mendable_trouble(self, fit: FitResult) -> float:
        """Return how far the chains are from agreeing on what a longer run may mend, or 0 if on nothing."""
        if fit.summary.get("phases_found") is False and not self.is_rising:
            return 0.0  # The cure is another model.
        gaps = {kind: self.agreement[kind][1] - self.agreement[kind][0] for kind in self.apart}
        stuck = {k for k, gap in gaps.items() if gap > _SETTLED_GAP or k in topic_kinds(fit.model)}
        each = [*gaps.items(), *((x.kind, (x.r_hat or 1) - 1) for x in self.unsettled.values())]
        return max((size for kind, size in each if self.is_rising or kind not in stuck), default=0.0)


_KNOWN: WeakKeyDictionary[FitResult, Mixing] = WeakKeyDictionary()


def agreement_matrix(fit: FitResult, kind: str) -> Float[np.ndarray, "chains chains"]:
    """Return the mean adjusted Rand index between a few spaced draws of two chains, or of the same chain.

    Of a large study, evenly spaced steps are compared.
    """
    chains = fit._alignment.chains.draws
    stride = len(chains[0][0].labels[kind]) // _MOST_ROWS + 1
    labels = [[draw.labels[kind][::stride] for draw in spaced(chain, _DRAWS_COMPARED)] for chain in chains]
    matrix = np.full((len(chains), len(chains)), np.nan)
    for a, b in itertools.combinations_with_replacement(range(len(chains)), 2):
        pairs = itertools.combinations(labels[a], 2) if a == b else itertools.product(labels[a], labels[b])
        if each := [adjusted_rand(*pair) for pair in pairs]:
            matrix[a, b] = matrix[b, a] = np.mean(each)
    return matrix


def _means(fit: FitResult, kind: str) -> Float[np.ndarray, "draws labels features"]:
    """Return each state's mean of each feature, in deviations of the data."""
    points = np.asarray(fit.data.channels[fit.model.levels()[kind].stream].values, float)
    points = np.nan_to_num(ratio(points - np.nanmean(points, 0), np.nanstd(points, 0)))
    rows, stride = fit._training_rows(kind)[0], len(points) // _MOST_ROWS + 1
    columns, size = np.column_stack([np.ones(len(points)), points])[::stride], summaries.how_many(fit, kind)
    draws = summaries.drawn(fit, kind, summaries.every_chain(fit))
    return _per_step(*np.split([sums_by(own[rows[::stride]] - 1, columns, size) for own in draws], [1], -1))


def _per_step(steps: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(steps.mean(0) >= _FEWEST_ROWS, ratio(sums, steps), np.nan))


def _reported(
    fit: FitResult, kinds: list[str], by_phase: bool
) -> Iterator[tuple[str, str, np.ndarray, float]]:
    """Yield a name and a kind, its values as (draws, ...), and the deviation that does not matter."""
    chains = summaries.every_chain(fit)
    for kind in kinds:
        yield f"{kind}_shares", kind, summaries.shares_by_draw(fit, kind, chains), _OF_A_SHARE
        if kind in ("phase", *markov_kinds(fit.model)):
            counts = np.array([own[0] for own in summaries.transitions_by_draw(fit, kind, chains=chains)])
            counts = counts if kind != "phase" and by_phase else counts.sum(1)
            yield f"{kind}_transitions", kind, _per_step(counts.sum(-1, keepdims=True), counts), _OF_A_SHARE
        if kind in pooled_kinds(fit.model):
            yield f"{kind}_means", kind, _means(fit, kind), _OF_A_MEAN


def _measure(kind: str, values: Float[np.ndarray, "chains draws entries"], tolerance: float) -> Measure:
    """An entry that a draw lacks counts there as its mean, since the shares show that already."""
    is_known = ~np.isnan(values)
    values = np.where(is_known, values, ratio(np.nansum(values, (0, 1)), is_known.sum((0, 1))))
    if not (judged := np.flatnonzero(np.isfinite(r_hat := split_r_hat(values)))).size:
        return Measure(kind, None, None, False)
    halves = np.concatenate([half.mean(1) for half in np.array_split(values[..., judged], 2, 1)])
    is_unsettled = (r_hat[judged] > LARGEST_R_HAT) & (halves.std(0) > tolerance)
    worst = judged[np.lexsort((r_hat[judged], is_unsettled))[-1]]
    with np.errstate(invalid="ignore", divide="ignore"):
        size = np.clip(effective_sample_size(values[..., worst]), 1, values[..., worst].size)
    return Measure(kind, float(r_hat[worst]), float(size), bool(is_unsettled.any()))


def assess(fit: FitResult) -> Mixing:
    """Return it for every kind of label, but for phases that the data were not found to have."""
    if fit in _KNOWN:
        return _KNOWN[fit]
    kinds = [k for k in summaries.label_kinds(fit) if fit.summary.get(f"{k}s_found") is not False]
    size, agreement = fit.settings["num_chains"], {}
    for kind in kinds if size > 1 else ():
        matrix = agreement_matrix(fit, kind)
        within = np.nan_to_num(matrix.diagonal(), nan=1).mean()
        agreement[kind] = float(matrix[np.triu_indices(size, 1)].mean()), float(within)
    # Chains that dispute the phases differ within them for that reason alone.
    by_phase = "phase" in kinds and "phase" not in Mixing(agreement, {}, False).apart
    measures = {
        name: _measure(kind, values.reshape(size, len(values) // size, -1), tolerance)
        for name, kind, values, tolerance in _reported(fit, kinds, by_phase)
    }
    for name, part in fit.model.parts.items():
        # The labels show all there is to Markov transitions, and to states that read no covariate.
        says_more = not isinstance(getattr(part, "process", part), MarkovPhases) or part.covariates
        if (
            says_more
            and (isinstance(part, FiniteStates) or not part.levels())
            and (name != "phases" or "phase" in kinds)
        ):
            for one in of_part(fit, part):
                measures[one.name] = _measure(name, one.values.reshape(*one.values.shape[:2], -1), 0)
    first, second = np.array_split(trace := fit._run.traces["log_density"][:, fit._run.num_warmup :], 2, 1)
    is_rising = trace.shape[1] > 3 and (second.mean(1) - first.mean(1) > second.std(1)).mean() > 0.5
    return _KNOWN.setdefault(fit, Mixing(agreement, measures, bool(is_rising)))


def reliabilities(fit: FitResult) -> dict[str, float | None]:
    """Return the summary's entries for the phases and each stream's states."""
    chains, found = fit._alignment.chains.draws, dict[str, float | None].fromkeys(("phase", "state"))
    for kind in set(summaries.label_kinds(fit)) - set(topic_kinds(fit.model)):
        found[kind] = reliability(
            np.array([[x.labels[kind] for x in pool_of(own, 4)] for own in chains], int)
        )
    return {f"{kind}_reliability": value for kind, value in sorted(found.items())}


def convergence(fit: FitResult) -> dict[str, Any]:
    """Return the summary's entries on agreement, R-hat and acceptance."""
    mixing, run = assess(fit), fit._run
    r_hat = {name: one.r_hat for name, one in mixing.measures.items()}
    of_traces = {name: split_r_hat(x[:, run.num_warmup :].astype(float)) for name, x in run.traces.items()}
    totals = {
        name: np.sum([(own.accepted[name], own.proposed[name]) for own in run.states], 0, dtype=float)
        for name in run.states[0].proposed
    }
    return {
        "max_r_hat": max(filter(None, r_hat.values()), default=None),
        "r_hat": {name: None if np.isnan(x) else float(x) for name, x in of_traces.items()} | r_hat,
        **dict.fromkeys(("phase_agreement", "state_agreement")),
        **{f"{kind}_agreement": between for kind, (between, _) in mixing.agreement.items()},
        "acceptance": {name: float(taken / made) for name, (taken, made) in totals.items() if made},
    }
