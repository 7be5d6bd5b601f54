"""From a kernel and data to a fit: sampling with checkpoints, scoring, and the tables."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from jax.sharding import Mesh

from gazezoo._checkpoints import Checkpoints, checkpointing
from gazezoo._console import progress_bar
from gazezoo._fit import diagnostics, scores, storage
from gazezoo._fit.clusters import clusters_as_states
from gazezoo._fit.labelling import Labeller
from gazezoo._fit.representative import Chooser
from gazezoo._fit.sampling import Run, sample
from gazezoo._fit.tables import build_tables
from gazezoo.features._study import tables_of
from gazezoo.inference._phase.kernels import PhaseKernel
from gazezoo.inference._process_group import ProcessGroup
from gazezoo.models import Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError


@dataclass(frozen=True)
class Schedule:
    num_chains: int
    num_sweeps: int
    num_warmup: int
    num_draws: int
    seed: int

    def __post_init__(self) -> None:
        require_count("The number of chains", self.num_chains)
        require_count("The number of sweeps", self.num_sweeps)
        require_count("The warm-up", self.num_warmup, 0)
        require_count("The number of draws", self.num_draws)
        if require_count("The seed", self.seed, 0) >= 2**32:
            raise InputError(f"The seed must be below {2**32}.")
        if self.num_sweeps <= self.num_warmup:
            raise InputError(
                f"{self.num_sweeps} sweeps leave no draws after a warm-up of {self.num_warmup}, which they "
                "include. Run more sweeps, or shorten the warm-up (--warmup, num_warmup)."
            )


def _sample_or_resume(
    checkpoints: Checkpoints,
    runs: Callable[..., Iterator[Run]],
    unpack: Callable[[storage.Plain], Run],
    num_sweeps: int,
    progress: bool,
) -> Run:
    saved = checkpoints.earlier()
    run = earlier = None if saved is None else unpack(saved)
    done = 0 if run is None else run.num_sweeps
    if done > num_sweeps:
        raise InputError(
            f"The run in {checkpoints.folder} already has {done} sweeps. Ask for at least as many."
        )
    with progress_bar(
        f"Resuming after sweep {done}" if done else "Compiling, then sampling", progress
    ) as update:
        update(done, num_sweeps)
        for run in runs(earlier=earlier):
            checkpoints.offer(partial(storage.pack_run, run))
            update(run.num_sweeps, num_sweeps)
    assert run is not None
    return run


def fit_kernel(
    kernel: PhaseKernel,
    data: Sequences,
    schedule: Schedule,
    *,
    kind: str,
    identity: dict[str, Any],
    settings: dict[str, Any],
    choose: Chooser,
    split: tuple[Sequences, Sequences, np.ndarray] | None = None,
    checkpoint: str | os.PathLike[str] | None,
    mesh: Mesh | None,
    progress: bool,
) -> dict[str, Any]:
    """The fields of a `FitResult`.

    Args:
        kind: Of the stored run.
        identity: What the draws depend on, besides the data, the schedule and the kernel's settings.
        settings: What the result records, besides the same and how the data were prepared.
        choose: Which draw supplies the labels.
        split: The data's training and test parts, and which sequences are in the second.
    """
    model, num_sweeps = kernel._model, schedule.num_sweeps
    train, test, held = split or (data, None, np.zeros(data.num_sequences, bool))
    # A refusal names the first difference, so causes come before their effects.
    identity = {
        **{name: identity[name] for name in ("holdout", "sampler") if name in identity},
        **{name: value for name, value in asdict(schedule).items() if name != "num_sweeps"},
        "data": storage.fingerprint(train),
        **identity,
        **kernel._settings(),
        "precision": train.gaze.dtype.name,
    }
    team = ProcessGroup.of(mesh)
    progress = progress and team.is_first
    with checkpointing(checkpoint, kind, identity, team) as checkpoints:
        team.require_same("their settings", repr((schedule, checkpoint is None)))
        runs = partial(sample, kernel, train, mesh=mesh, **asdict(schedule))
        unpack = partial(storage.unpack_run, model=model, data=train)
        run = _sample_or_resume(checkpoints, runs, unpack, num_sweeps, progress)

    whole, chains = tables_of(data), clusters_as_states(model, run.draws)
    with progress_bar("Scoring", progress) as update:
        training = scores.of_each_draw(model, run.draws, train, update)
        choice = choose(chains, training)
        draws, chosen = chains[choice.chain], choice.draws[choice.chain]
        tables = build_tables(Labeller(model, train, draws, chosen), whole, held, test)

    summary = {
        "n_trials": data.num_sequences,
        "n_steps": data.num_steps,
        "n_words": data.num_words,
        "n_phases": model.num_phases,
        **tables.counts(),
        **diagnostics.convergence(run, chains, choice),
        "best_chain": choice.chain + 1,
        "training_log_likelihood": [float(scores.pool(chain).sum()) for chain in training],
        "capacity": asdict(run.capacity),
        "duration_grid_ms": whole.duration_grid_ms,
        **({} if whole.areas is None else {"n_outside_areas": whole.num_outside}),
        "warnings": diagnostics.warn_of_trouble(model, draws, chosen, train),
    }
    settings = settings | {
        "num_chains": schedule.num_chains,
        "num_sweeps": num_sweeps,
        "num_warmup": schedule.num_warmup,
        "num_draws": len(draws),
        "start": asdict(kernel._start),
        "capacity": asdict(kernel._capacity),
        **{name: getattr(whole, name) for name in ("features", "step", "topic_per", "group_by")},
    }
    return {
        **tables._asdict(),
        "summary": summary,
        "settings": settings,
        "seed": schedule.seed,
        "model": model,
        "data": train,
        "_run": run,
        "_tables": whole,
        "_chosen": chosen,
        "_identity": identity,
    }
