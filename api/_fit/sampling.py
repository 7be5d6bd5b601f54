"""Running the chains, and keeping only what the results need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Shaped

from gazezoo.inference import Draw
from gazezoo.inference._drivers.chains import Progress, Sweep, run_chains
from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.models import Capacity, Sequences


@dataclass(frozen=True)
class Run:
    """The chains after some number of sweeps. Nothing here depends on how many more will follow."""

    num_warmup: int
    num_draws: int
    kept: dict[int, list[Draw]]
    """Every chain's draw, by the number of its sweep after warm-up."""
    traces: dict[str, Shaped[np.ndarray, "chains sweeps"]]
    """Warm-up included."""
    states: Sequence[Progress]
    capacity: Capacity

    @property
    def num_sweeps(self) -> int:
        return int(self.traces["log_density"].shape[1])

    @property
    def sweeps_drawn(self) -> list[int]:
        """`num_draws` of the kept sweeps, spread evenly and ending with the last."""
        every = sorted(self.kept, reverse=True)
        places = np.linspace(0, len(every) - 1, min(self.num_draws, len(every))).round().astype(int)
        return [every[place] for place in places[::-1]]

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


def _stride(num_samples: int, num_draws: int) -> int:
    """It doubles as a run grows, so a longer run needs no draw that a shorter one has dropped."""
    return 1 << (max(1, num_samples // num_draws).bit_length() - 1)


def sample(
    kernel: PhaseKernel,
    data: Sequences,
    *,
    seed: int,
    num_chains: int,
    num_sweeps: int,
    num_warmup: int,
    num_draws: int,
    mesh: Mesh | None = None,
    earlier: Run | None = None,
    starts: Sequence[Progress] | None = None,
) -> Iterator[Run]:
    """Yield the run after each sweep. It holds fewer than twice `num_draws` draws of each chain."""
    done, kept = (earlier.num_sweeps, earlier.kept) if earlier else (0, {})
    if done == num_sweeps:
        return
    past = earlier.traces if earlier else {}
    traces = {name: np.pad(trace, [(0, 0), (0, num_sweeps - done)]) for name, trace in past.items()}
    for sweep in run_chains(
        jax.random.key(seed, impl="threefry2x32"),
        kernel,
        data,
        num_chains=num_chains,
        num_sweeps=num_sweeps,
        num_warmup=num_warmup,
        mesh=mesh,
        resume=earlier.states if earlier else starts,
    ):
        for name, values in sweep.sites.items():
            if values.ndim > 1:  # A part's array may depend on the labels. The draws have it.
                continue
            if name not in traces:
                traces[name] = np.zeros((num_chains, num_sweeps), values.dtype)
            traces[name][:, sweep.number - 1] = values
        latest = sweep.number - num_warmup
        stride = _stride(latest, num_draws)
        kept = {at: draws for at, draws in kept.items() if not at % stride}
        if latest > 0 and not latest % stride:
            kept[latest] = sweep.draws
        so_far = {name: trace[:, : sweep.number] for name, trace in traces.items()}
        states = _OnDemand(sweep) if sweep.number < num_sweeps else sweep.progress
        yield Run(num_warmup, num_draws, kept, so_far, states, sweep.capacity)
