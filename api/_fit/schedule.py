"""How long the chains run: as they are told, or else for as long as that helps."""

from dataclasses import dataclass, replace

from gazezoo._fit.sampling import Run
from gazezoo._fit.trust import ENOUGH_DRAWS
from gazezoo.models import Capacity, InputError, SequenceModel
from gazezoo.models.toolkit.checks import require_count

_WARMUP, _FEWEST_KEPT, _MOST_SWEEPS = 300, 200, 2000
_PROGRESS = 0.8
"""A doubling has helped if it left at most this share of the trouble."""
_STARTS_OF_FIXED_STATES = 8


def default_starts(model: SequenceModel) -> int:
    """A fixed number of states has no split or merge with which to leave a poor mode."""
    is_fixed = any(getattr(stream, "num_states", None) for stream in model.streams.values())
    return _STARTS_OF_FIXED_STATES if is_fixed else 1


@dataclass(frozen=True)
class Schedule:
    """What the user asked for. None leaves it to the run that goes on, or to the default."""

    num_chains: int
    num_sweeps: int | None
    num_warmup: int | None
    num_draws: int | None
    seed: int
    num_starts: int

    def __post_init__(self) -> None:
        require_count("The number of chains", self.num_chains)
        require_count("The number of starts", self.num_starts)
        for name, value in ("sweeps", self.num_sweeps), ("draws", self.num_draws):
            if value is not None:
                require_count(f"The number of {name}", value)
        if self.num_warmup is not None:
            require_count("The warm-up", self.num_warmup, 0)
        if require_count("The seed", self.seed, 0) >= 2**32:
            raise InputError(f"The seed must be below {2**32}.")

    def apply(self, earlier: Run | None, capacity: Capacity) -> tuple[Run, int]:
        """Return the run to go on with, and its next stop. It may discard and keep more than it did."""
        warmup = _WARMUP if self.num_warmup is None else self.num_warmup
        run = earlier or Run(warmup, -(-ENOUGH_DRAWS // self.num_chains), {}, {}, (), capacity, planned=0)
        if self.num_warmup is not None and self.num_warmup < run.num_warmup and run.planned is None:
            raise InputError(
                f"This run has had a warm-up of {run.num_warmup} sweeps, so it cannot have a shorter one. "
                "Ask for at least as long a one, or choose another folder."
            )
        run = run.discarding(max(self.num_warmup or 0, run.num_warmup))
        run, done = replace(run, num_draws=self.num_draws or run.num_draws), run.num_sweeps
        if self.num_sweeps is None:
            missing = max(run.num_draws - len(run.kept), 0) * run.gap if run.kept else 0
            stop = max(run.planned or 0, done + missing, run.num_warmup + max(_FEWEST_KEPT, run.num_draws))
            return replace(run, planned=None if run.planned is None else stop), stop
        if self.num_sweeps < done:
            raise InputError(f"This run already has {done} sweeps. Ask for at least as many.")
        if self.num_sweeps <= run.num_warmup or (self.num_sweeps == done and not run.kept):
            raise InputError(
                f"{self.num_sweeps} sweeps leave no draws after a warm-up of {run.num_warmup}, which they "
                "include. Run more sweeps, or shorten the warm-up (--warmup, num_warmup)."
            )
        return replace(run, planned=None), self.num_sweeps


def longer(run: Run, trouble: float) -> Run | None:
    """Return the run planned to twice its length, with its draws so far discarded, if that may help."""
    if run.planned is None or 2 * run.planned > _MOST_SWEEPS or not 0 < trouble <= _PROGRESS * run.trouble:
        return None
    return replace(run.discarding(run.planned), planned=2 * run.planned, trouble=trouble)
