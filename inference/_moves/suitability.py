"""Which stream of states a move is meant for, and why one does not suit it."""

from gazezoo.models import ChainState, InputError, SequenceModel, States
from gazezoo.models.toolkit.metropolis import require_infinite


def require_suitable(stream: States, move: str) -> None:
    """Raise an `InputError` that gives the reason, unless this is among the stream's `default_moves`."""
    if move in stream.default_moves():
        return
    if move == "split_merge_states":
        raise InputError("To split states, a stream needs an open number of them and a conjugate family.")
    reason, remedy = "one state", "SplitMerge"
    if stream.num_states is not None:
        reason, remedy = "a fixed number of states and components", "the beam or the blocked sampler"
    elif not stream.emissions.is_conjugate:
        reason, remedy = (
            f"a {type(stream.emissions).__name__}, with no conjugate prior",
            "the beam or the blocked sampler",
        )
    elif not stream.mixtures:
        reason, remedy = "one component a state", "the beam or the blocked sampler, or states with mixtures"
    raise InputError(
        f"The stream {stream.name} has {reason}, so this sampler has nothing to split, merge or switch. Use {remedy}."
    )


def states_for(move: str, model: SequenceModel, state: ChainState, name: str | None) -> States:
    """Return the stream that a move works on, at the state's concentrations."""
    require_infinite(state)
    stream: States = model.at(state.concentrations).stream(name, States)
    require_suitable(stream, move)
    return stream
