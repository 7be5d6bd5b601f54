"""How well the chains mix, in measures that need no matching of labels."""

import itertools

import numpy as np
import polars as pl
from jaxtyping import Float, Shaped

from gazezoo._arviz import load_arviz
from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.representative import adjusted_rand
from gazezoo._fit.result import FitResult

_DRAWS_COMPARED, _MOST_LABELS = 4, 50_000


def repeats_another(fit: FitResult, name: str) -> bool:
    """Return whether it counts a nested level of a fixed size, and so says no more than the level above."""
    return any(name == f"num_{x.axis}" and x.within and not x.is_open for x in fit.model.levels().values())


def trace_names(fit: FitResult) -> list[str]:
    """Return the log density, the counts, and then the learned concentrations."""
    first = ["log_density", *(f"num_{level.axis}" for level in fit.model.levels().values())]
    return [name for name in first if not repeats_another(fit, name)] + sorted(
        fit._run.traces.keys() - set(first)
    )


def in_words(trace_name: str) -> str:
    return trace_name.replace("num_", "number of ").replace("_", " ")


def _effective_size(trace: Shaped[np.ndarray, "chains draws"], r_hat: float | None) -> float | None:
    if r_hat is None or r_hat >= STUCK:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        size = float(load_arviz().ess(trace.astype(float), method="bulk"))
    return size if np.isfinite(size) else None


def convergence_table(fit: FitResult) -> pl.DataFrame:
    """Each trace's mean, R-hat and bulk effective size. They are null where it is constant or too short."""
    rows = []
    for name in trace_names(fit):
        trace, r_hat = fit._run.traces[name][:, fit._run.num_warmup :], fit.summary["r_hat"][name]
        rows.append((name, float(trace.mean(dtype=float)), r_hat, _effective_size(trace, r_hat)))
    schema = {"quantity": pl.String, "mean": pl.Float64, "r_hat": pl.Float64, "effective_size": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def agreement_matrix(fit: FitResult, kind: str) -> Float[np.ndarray, "chains chains"]:
    """The mean adjusted Rand index between a few spaced draws of two chains, or of the same chain.

    Of a large study, evenly spaced steps are compared.
    """
    chains = fit._draws
    places = np.unique(np.linspace(0, len(chains[0]) - 1, _DRAWS_COMPARED).round().astype(int))
    stride = len(chains[0][0].labels[kind]) // _MOST_LABELS + 1
    labels = [[np.asarray(chain[at].labels[kind])[::stride] for at in places] for chain in chains]
    matrix = np.full((len(chains), len(chains)), np.nan)
    for a, b in itertools.combinations_with_replacement(range(len(chains)), 2):
        pairs = list(
            itertools.combinations(labels[a], 2) if a == b else itertools.product(labels[a], labels[b])
        )
        if pairs:
            matrix[a, b] = matrix[b, a] = np.mean([adjusted_rand(*pair) for pair in pairs])
    return matrix
