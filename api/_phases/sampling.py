"""Running the chains, and keeping only what the results need."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Shaped

from gazezoo.inference._phase.chains import Progress, run_chains
from gazezoo.inference._phase.kernel_state import public_sites
from gazezoo.inference._phase.kernels import PhaseKernel
from gazezoo.inference._phase.sweep import Draw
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
    states: list[Progress]
    capacity: Capacity

    @property
    def num_sweeps(self) -> int:
        return int(self.traces["log_density"].shape[1])

    @property
    def draws(self) -> list[list[Draw]]:
        """For each chain, `num_draws` of the kept ones, spread evenly and ending with the last."""
        every = [self.kept[sweep] for sweep in sorted(self.kept, reverse=True)]
        places = np.linspace(0, len(every) - 1, min(self.num_draws, len(every))).round().astype(int)
        return [list(chain) for chain in zip(*(every[place] for place in places[::-1]), strict=True)]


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
    earlier: Run | None = None,
) -> Iterator[Run]:
    """Yield the run after each sweep. It holds fewer than twice `num_draws` draws of each chain."""
    keys = [
        jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), chain) for chain in range(num_chains)
    ]
    done, kept = (earlier.num_sweeps, earlier.kept) if earlier else (0, {})
    past = earlier.traces if earlier else {}
    traces = {name: np.pad(trace, [(0, 0), (0, num_sweeps - done)]) for name, trace in past.items()}
    chains = run_chains(kernel, keys, data, num_warmup, earlier.states if earlier else ())
    for sweep, (states, latest, capacity) in zip(range(done + 1, num_sweeps + 1), chains, strict=False):
        for chain, state in enumerate(states):
            for name, value in jax.device_get(public_sites(state.z)).items():
                if name not in traces:
                    traces[name] = np.zeros((num_chains, num_sweeps), value.dtype)
                traces[name][chain, sweep - 1] = value
        stride = _stride(sweep - num_warmup, num_draws)
        kept = {
            at: draws
            for at, draws in (kept | {sweep - num_warmup: latest}).items()
            if at > 0 and not at % stride
        }
        so_far = {name: trace[:, :sweep] for name, trace in traces.items()}
        yield Run(num_warmup, num_draws, kept, so_far, list(map(Progress.of, states)), capacity)
