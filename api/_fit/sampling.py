"""Running the chains, and keeping only what the results need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Shaped

from gazezoo._fit.draws import lean, spaced
from gazezoo.inference import Draw
from gazezoo.inference._drivers.chains import Progress, Sweep, run_chains
from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.models import Capacity, SequenceModel, Sequences


@dataclass(frozen=True)
class Run:
    """The chains after some number of sweeps. Nothing here depends on how many more will follow."""

    num_warmup: int
    num_draws: int
    kept: dict[int, list[Draw]]
    """Every chain's `lean` draw, by the number of its sweep."""
    traces: dict[str, Shaped[np.ndarray, "chains sweeps"]]
    """Warm-up included."""
    states: Sequence[Progress]
    capacity: Capacity
    planned: int | None = None
    """The sweep at which the chains are next judged, if the fit chooses its own length."""
    trouble: float = np.inf
    """How far they were from agreeing when they last went on."""

    @property
    def num_sweeps(self) -> int:
        return int(self.traces["log_density"].shape[1]) if self.traces else 0

    @property
    def gap(self) -> int:
        """The sweeps from one kept draw to the next."""
        return int(np.diff([*self.kept][-2:]).sum()) or 1

    @property
    def sweeps_drawn(self) -> list[int]:
        """`num_draws` of the kept sweeps."""
        return spaced(list(self.kept), self.num_draws)

    def discarding(self, num_warmup: int) -> "Run":
        """Return the run with a longer warm-up."""
        kept = {sweep: draws for sweep, draws in self.kept.items() if sweep > num_warmup}
        return replace(self, num_warmup=num_warmup, kept=kept)

    @property
    def draws(self) -> list[list[Draw]]:
        """For each chain, its draws at those sweeps."""
        return [list(chain) for chain in zip(*(self.kept[at] for at in self.sweeps_drawn), strict=True)]


@dataclass(frozen=True)
class _OnDemand(Sequence[Progress]):
    """The chains' progress, which stays on its devices unless a checkpoint reads it."""

    sweep: Sweep

    def __len__(self) -> int:
        return len(self.sweep.sites["log_density"])

    def __getitem__(self, index: Any) -> Any:
        return self.sweep.progress[index]


def sample(
    run: Run,
    model: SequenceModel,
    kernel: PhaseKernel,
    data: Sequences,
    *,
    seed: int,
    num_chains: int,
    num_sweeps: int,
    mesh: Mesh | None = None,
) -> Iterator[Run]:
    """Yield the run after each further sweep. It holds fewer than twice `num_draws` draws of each chain."""
    if (left := num_sweeps - run.num_sweeps) == 0:
        return
    traces = {name: np.pad(trace, [(0, 0), (0, left)]) for name, trace in run.traces.items()}
    for sweep in run_chains(
        jax.random.key(seed, impl="threefry2x32"),
        kernel,
        data,
        num_chains=num_chains,
        num_sweeps=num_sweeps,
        num_warmup=run.num_warmup,
        mesh=mesh,
        resume=run.states,
    ):
        for name, values in sweep.sites.items():
            if values.ndim > 1:  # A part's array may depend on the labels. The draws have it.
                continue
            if name not in traces:
                traces[name] = np.zeros((num_chains, num_sweeps), values.dtype)
            traces[name][:, sweep.number - 1] = values
        kept = run.kept
        if sweep.number >= max(kept, default=run.num_warmup) + run.gap:
            kept = kept | {sweep.number: [lean(model, draw) for draw in sweep.draws]}
        if len(kept) >= 2 * run.num_draws:
            kept = {at: kept[at] for at in list(kept)[::-2][::-1]}
        so_far = {name: trace[:, : sweep.number] for name, trace in traces.items()}
        states = _OnDemand(sweep) if sweep.number < num_sweeps else sweep.progress
        run = replace(run, kept=kept, traces=so_far, states=states, capacity=sweep.capacity)
        yield run
