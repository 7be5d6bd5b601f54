"""The likeliest path of a fit's hidden chain, under the mean of its aligned draws."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from gazezoo._fit.kinds import markov_kinds
from gazezoo._fit.labelling import with_pooled_group
from gazezoo._fit.result import FitResult
from gazezoo._fit.tables import ratio
from gazezoo.models import InputError, Parameters, SequenceModel, Sequences
from gazezoo.models._base.compile import compiled
from gazezoo.models._model.scoring import evidence_of
from gazezoo.models._phases.visits import Visits
from gazezoo.models.toolkit.checks import require_choice
from gazezoo.models.toolkit.paths import NodeChain

# As good as impossible, and finite, so that sums over the steps can be subtracted.
_RULED_OUT = -1e6


def one_chain(
    model: SequenceModel, parameters: Parameters, data: Sequences, of: str, fitted: bool = False
) -> tuple[NodeChain, Float[Array, "items nodes"]]:
    """Return the chain behind a stream, and its evidence. Anchors and an end count if it is `fitted`."""
    of_phases, chains = evidence_of(model.at(parameters.concentrations), parameters, data)
    if chains and model.num_phases > 1:
        raise InputError(
            "This needs a single hidden chain, and the model has both phases and states. Use fit.decode for "
            "their labels, or fit.replicate to check it."
        )
    if of not in chains:
        nodes = model.phases.node_chain(parameters.parts["phases"], data, fitted)
        return nodes, nodes.by_node(of_phases + (model.phases.log_anchors(data) if fitted else 0))
    table, evidence, _, regime = chains[of]
    if regime is None and len(table) > 1:
        regime = data.group[data.channels[of].timeline.sequence]
    return NodeChain(table[:, 0], regime, None), evidence


@compiled("of", "longest")
def _terms(model: SequenceModel, parameters: Parameters, data: Sequences, of: str, longest: int) -> Any:
    """Return the regimes, the matrices, the evidence, and the log probabilities of whole and cut visits."""
    (table, regime, _), evidence = one_chain(model, parameters, data, of, True)
    if not isinstance(process := _process(model, of), Visits):
        return regime, table, evidence, *np.zeros((2, 1, evidence.shape[1]), np.float32)
    values = parameters.parts[of] if of == "phases" else model.parts[of].process_values(parameters.parts[of])  # type: ignore[attr-defined]
    stays, phase = jax.numpy.indices((longest, process.num_phases))
    lengths = process.log_visit(values, phase, stays.astype(float))
    return None, process.log_next(values)[None], evidence[:, :: process.width], *lengths


def _process(model: SequenceModel, of: str) -> Any:
    return model.phases if of == "phases" else getattr(model.streams[of], "process", None)


def best_path(
    tables: np.ndarray, regime: np.ndarray, evidence: np.ndarray, whole: np.ndarray, last: np.ndarray
) -> Int[np.ndarray, " steps"]:
    """Return the likeliest visits of one sequence, by Viterbi's algorithm with explicit lengths (Yu 2010).

    `whole` has the log probability of each length in each state, and `last` that for the last visit. A Markov
    chain has visits of one step. Lengths are log-concave, so a visit's best beginning never moves back.
    """
    before = np.cumsum(np.vstack([np.zeros_like(evidence[0]), evidence.clip(min=_RULED_OUT)]), 0)
    entry, (source, began), best, oldest = np.empty(evidence.shape), np.empty((2, *evidence.shape), int), 0, 0
    for at, table in enumerate(tables[which] for which in regime):
        options = np.c_[best] + table[1:] if at else table[:1]
        entry[at], source[at] = options.max(0) - before[at], options.argmax(0)
        oldest = max(oldest, at + 1 - len(whole))
        scores = entry[oldest : at + 1] + (whole if at < len(evidence) - 1 else last)[at - oldest :: -1]
        began[at], best = oldest + scores.argmax(0), scores.max(0) + before[at + 1]
        oldest = began[at].min()
    path, end, state = np.empty(len(evidence), int), len(evidence), np.argmax(best)
    while end:
        path[(start := began[end - 1, state]) : end] = state
        end, state = start, source[start, state]
    return path


def most_likely_path(fit: FitResult, data: Sequences, of: str | None) -> Int[np.ndarray, " steps"]:
    """Return each step's label on that path, from 1, or 0 at a step that the chain passes over."""
    model, alignment, each = fit.model, fit._alignment, []
    kinds = {model.levels()[kind].stream: kind for kind in markov_kinds(model)}
    kinds |= {"phases": "phase"} if model.num_phases > 1 else {}
    if not kinds or (of is None and len(kinds) > 1 and model.num_phases == 1):
        raise InputError(f"Give of= one of the model's hidden chains. It has {', '.join(kinds) or 'none'}.")
    require_choice("hidden chain", of := of or next(iter(kinds)), kinds)
    if of != "phases" and not data.has(of):
        raise InputError(f"These data have no {of}.")
    process, lengths = _process(model, of), np.asarray(data.lengths)
    for (chain, at), draw in zip(alignment.chains.pooled, fit._pool, strict=True):
        given = with_pooled_group(model, draw.parameters, data, draw, fit.data)
        regime, table, *by_node = jax.device_get(_terms(model, *given, of, int(lengths.max())))
        node = slot = alignment.map_of(kinds[of], chain, at).slot
        label = np.arange(len(slot))
        if process is not None and not isinstance(process, Visits):
            label, node = np.nonzero(slot[:, None] == process.phase_of_node())
        # A label that this draw lacks has the slot -1.
        table = np.exp(table[:, np.append(0, node + 1)]) * np.c_[np.append(1, np.where(node < 0, np.nan, 1))]
        each.append([np.where(node < 0, np.nan, x[..., node]) for x in (table, *by_node)])
    means = (ratio(np.nansum(x, 0, float), (~np.isnan(x)).sum(0)) for x in zip(*each, strict=True))
    table, evidence, whole, cut = (np.nan_to_num(x, nan=_RULED_OUT) for x in means)
    table = np.log(table, out=np.full_like(table, -np.inf), where=table > 0)
    step = np.arange(data.num_steps) if of == "phases" else np.asarray(data.channels[of].step)
    path, regime = np.zeros(data.num_steps, int), np.zeros_like(step) if regime is None else regime
    for rows in filter(len, np.split(np.arange(len(step)), np.searchsorted(step, lengths.cumsum()))):
        must_end = isinstance(process, Visits) and process.has_end and len(rows) >= len(label)
        last = np.where(label == label[-1], whole, -np.inf) if must_end else cut
        path[step[rows]] = label[best_path(table, regime[rows], evidence[rows], whole, last)] + 1
    return path
