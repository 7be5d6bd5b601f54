"""What a fit may say of itself, in the same words in the terminal and on the page."""

import numpy as np

from gazezoo._fit import summaries
from gazezoo._fit.kinds import markov_kinds, pooled_kinds, topic_kinds
from gazezoo._fit.result import FitResult, lacks_states
from gazezoo._fit.summaries import how_many
from gazezoo._fit.wording import listed, name_of, plural_of
from gazezoo.features._read.account import counted

_MOST_LISTED, _NEARLY_ALL = 4, 0.9


def _shares(fit: FitResult, kind: str, of: str) -> str:
    shares, labels = summaries.shares(fit, kind), counted(how_many(fit, kind), name_of(fit, kind))
    if len(shares) == 1:
        return f"One {name_of(fit, kind)} takes all the {of}"
    if len(shares) > _MOST_LISTED:
        return f"The largest of {labels} takes {shares.max():.0%} of the {of}"
    return f"{labels} take {listed(f'{share:.0%}' for share in shares)} of the {of}"


def _gain(fit: FitResult, name: str) -> str:
    gain, low, high = (fit.summary[name + end] for end in ("", "_low", "_high"))
    return f"{gain:z.3f} a step (95% interval {low:z.3f} to {high:z.3f})"


def _of_phases(fit: FitResult) -> list[str]:
    summary, found = fit.summary, fit.summary.get("phases_found")
    if found is None:
        return [f"The {_shares(fit, 'phase', 'steps').removeprefix('The ')}."]
    size = _gain(fit, "gain_from_phases")
    if not found:
        return [
            "There is no evidence of phases in these data.",
            f"Apart from a trial's first and last steps, {summary['n_phases']} phases predict it no better "
            f"than one does: they gain {size}.",
        ]
    set_by, streams = summary["phases_set_by"], list(fit.model.streams)
    said = [f"The trials have phases: {_shares(fit, 'phase', 'steps').replace('The l', 'the l')}."]
    said.append(f"They predict a trial better than one phase does, by {size}.")
    if len(streams) > 1:
        names = listed(f"the {name}" for name in set_by or streams)
        how = " together" if not set_by else " alone" if len(set_by) < len(streams) else ", each by itself"
        said.append(f"They are set by {names}{how}.")
    for kind in topic_kinds(fit.model):
        words = summaries.together(fit, "phase", kind).sum(1)
        if (most := words.max() / words.sum()) >= _NEARLY_ALL:
            said.append(f"Phase {words.argmax() + 1} takes {most:.0%} of the words.")
    return said


def _of_states(fit: FitResult, kind: str) -> str:
    if lacks_states(fit.summary, kind):
        return f"The data give no reproducible {plural_of(fit, kind)}."
    moves = summaries.transitions(fit, kind).sum(0)[1:]
    if kind not in markov_kinds(fit.model) or len(moves) == 1 or not moves.any():
        return f"{_shares(fit, kind, 'steps')}."
    stay = moves.trace() / moves.sum()
    return f"{_shares(fit, kind, 'steps')}, and {stay:.0%} of the transitions keep the state."


def findings(fit: FitResult) -> list[str]:
    """Return what the fit found, in sentences. The first is its headline."""
    said = _of_phases(fit) if how_many(fit, "phase") > 1 else []
    said += [_of_states(fit, kind) for kind in pooled_kinds(fit.model)]
    said += [f"{_shares(fit, kind, 'words')}." for kind in topic_kinds(fit.model)]
    return said or ["The model has one phase, and no other labels."]


def of_topics(fit: FitResult) -> str:
    """Return how far their number and the topics themselves can be relied on."""
    summary, start = fit.summary, fit.settings["start"]["topics"]
    ends = fit._run.traces["num_topics"][:, -1]
    if not fit._identity["topic_moves"]:
        said = f"This sampler does not split topics, so their number stays near its start, here {start}."
    else:
        reached = f"{ends.min()} to {ends.max()}" if np.ptp(ends) else ends[0]
        said = (
            f"From a start of {start}, the chains end with {reached} topics, small ones included. Another "
            "start may end elsewhere, so that is no estimate of a true number."
        )
    if (recurring := summary.get("n_recurring_topics")) is None:
        return said
    return f"{said} Of {summary['n_topics']} topics, {recurring} recur in half or more of the other chains."


def of_order(fit: FitResult) -> str | None:
    if fit.summary.get("heldout_gain_from_order") is None:
        return None
    held = counted(fit.summary["n_heldout_trials"], "held-out trial")
    if (low := fit.summary["heldout_gain_from_order_low"]) is None:
        return f"{held} is too little to tell whether the order of the steps matters."
    size = _gain(fit, "heldout_gain_from_order")
    if low > 0:
        return f"The order of the steps matters: {held} score better than their own shuffles, by {size}."
    return f"No gain from the order of the steps was shown: against their own shuffles, {held} gain {size}."
