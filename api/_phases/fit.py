"""`fit_phases`: from data to a `PhaseFit` in one call."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from jax.sharding import Mesh

from gazezoo._checkpoints import Checkpoints, checkpointing
from gazezoo._console import progress_bar
from gazezoo._phases import defaults, diagnostics, scores, storage
from gazezoo._phases.labelling import Labeller
from gazezoo._phases.result import PhaseFit
from gazezoo._phases.sampling import Run, sample
from gazezoo._phases.tables import build_tables
from gazezoo.features._study import describe, hold_out
from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start
from gazezoo.inference._phase.kernels import PhaseKernel
from gazezoo.inference._team import Team
from gazezoo.models import Capacity, PhaseHMM, Sequences
from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase.model import require_sequences

SAMPLERS: dict[str, Callable[..., PhaseKernel]] = {
    "sms": SMS,
    "split-merge": SplitMerge,
    "beam": Beam,
    "blocked": BlockedGibbs,
}


def fit_phases(
    data: Sequences,
    num_phases: int = 3,
    *,
    sampler: str | None = None,
    num_chains: int = 4,
    num_sweeps: int = 500,
    num_warmup: int = 300,
    num_draws: int = 20,
    holdout: float | None = None,
    holdout_by: str = "trial",
    preset: str = "default",
    model_settings: Mapping[str, Any] | None = None,
    sampler_settings: Mapping[str, Any] | None = None,
    start: Start | None = None,
    capacity: Capacity | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> PhaseFit:
    """Find the phases, eye states and topics of a study.

    Arrays grow as the chains need, so nothing is truncated. The chain that scores best on the
    training data supplies the labels.

    Args:
        data: From `gazezoo.features.align` or `Sequences.from_arrays`.
        num_phases: How many phases there are. The number of states is inferred.
        sampler: "sms", "split-merge", "beam" or "blocked". By default "sms", or "beam" for a model with
            one component in each state.
        num_chains: They run side by side, on as many cores as there are.
        num_sweeps: Sweeps of each chain, warm-up included.
        num_warmup: Sweeps to discard.
        num_draws: How many evenly spaced draws of the parameters each chain keeps for scoring.
        holdout: The share of the data to set aside and score.
        holdout_by: "trial", "participant" or "stimulus".
        preset: "default" or "published".
        model_settings: Further arguments of `PhaseHMM.for_data`.
        sampler_settings: Further arguments of the kernel, such as `held_sweeps` or `switches`.
        start: How the labels begin.
        capacity: The array sizes to begin with. For "blocked" they are the model's size.
        seed: Fixes the chains and the holdout.
        checkpoint: A folder in which to save the chains as they go. If it holds this fit already,
            unfinished or with fewer sweeps, they go on from there and give the same draws.
        mesh: Devices along the axes "chains", "sequences" or both, over which to spread the sampling.
            If it spans several processes, all make the same call and get the same fit, and only the
            first writes the checkpoint.
        progress: Whether to show a bar on standard error.
    """
    require_sequences(data)
    sampler, model_settings = defaults.suit(data, sampler, preset, model_settings)
    require_choice("sampler", sampler, SAMPLERS)
    for name, value, least in (
        ("The number of chains", num_chains, 1),
        ("The number of sweeps", num_sweeps, 1),
        ("The warm-up", num_warmup, 0),
        ("The number of draws", num_draws, 1),
        ("The seed", seed, 0),
    ):
        require_count(name, value, least)
    if seed >= 2**32:
        raise InputError(f"The seed must be below {2**32}.")
    if num_sweeps <= num_warmup:
        raise InputError(
            f"{num_sweeps} sweeps leave no draws after a warm-up of {num_warmup}, which they include. "
            "Run more sweeps, or shorten the warm-up (--warmup, num_warmup)."
        )
    sampler_settings = dict(sampler_settings or {})
    options = set(inspect.signature(SAMPLERS[sampler]).parameters) - {
        "model",
        "start",
        "capacity",
        "extra_moves",
        "keep_state",
    }
    for name in sampler_settings:
        require_choice(f"setting of the {sampler} sampler", name, sorted(options))
    if misplaced := {"preset", "num_phases", "data"} & set(model_settings):
        raise InputError(f"{misplaced.pop()} is an argument of its own, not one of the model's settings.")

    train, test, held = data, None, np.zeros(data.num_sequences, bool)
    if holdout is not None:
        train, test, held = hold_out(data, holdout, holdout_by, seed)
    model = PhaseHMM.for_data(train, num_phases, preset=preset, **model_settings)
    if checkpoint is not None:
        storage.require_storable(model.emissions, "Leave out checkpoint.")
    kernel = SAMPLERS[sampler](model, start=start, capacity=capacity, **sampler_settings)
    schedule: dict[str, Any] = {
        "seed": seed,
        "num_chains": num_chains,
        "num_warmup": num_warmup,
        "num_draws": num_draws,
    }
    identity = {
        "holdout": holdout and [holdout, holdout_by],
        "sampler": sampler,
        **schedule,
        "data": storage.fingerprint(train),
        **model._settings(),
        **kernel._settings(),
        "precision": train.gaze.dtype.name,
    }
    team = Team.of(mesh)
    progress = progress and team.is_first
    with checkpointing(checkpoint, "phases", identity, team) as checkpoints:
        team.require_same("their settings", repr((schedule, num_sweeps, checkpoint is None)))
        run = _go_on(checkpoints, partial(sample, kernel, train, mesh=mesh, **schedule), num_sweeps, progress)

    whole, chains = describe(data)[0], run.draws
    with progress_bar("Scoring", progress) as update:
        training = scores.of_each_draw(model, chains, train, update)
        totals = [scores.pool(chain).sum() for chain in training]
        best = int(np.argmax(totals))
        draws, chosen = chains[best], int(training[best].sum(-1).argmax())
        held_out = {} if test is None else scores.held_out(model, chains, best, train, test, seed)
        tables = build_tables(Labeller(model, train, draws, chosen), whole, held, test)

    summary = {
        "n_trials": data.num_sequences,
        "n_steps": data.num_steps,
        "n_words": data.num_words,
        "n_phases": num_phases,
        **tables.counts(),
        **diagnostics.convergence(run, best, training),
        **held_out,
        "best_chain": best + 1,
        "training_log_likelihood": [float(total) for total in totals],
        "capacity": asdict(run.capacity),
        "duration_grid_ms": whole.duration_grid_ms,
        **({} if whole.areas is None else {"n_outside_areas": whole.num_outside}),
        "warnings": diagnostics.warn_of_trouble(model, draws, chosen, train),
    }
    settings: dict[str, Any] = {
        "num_phases": num_phases,
        "sampler": sampler,
        "num_chains": num_chains,
        "num_sweeps": num_sweeps,
        "num_warmup": num_warmup,
        "num_draws": len(draws),
        "holdout": holdout,
        "holdout_by": holdout_by,
        "preset": preset,
        "model_settings": model_settings,
        "sampler_settings": sampler_settings,
        "start": asdict(kernel._start),
        "capacity": asdict(kernel._capacity),
        **{name: getattr(whole, name) for name in ("features", "step", "topic_per", "group_by")},
    }
    return PhaseFit(
        **tables._asdict(),
        summary=summary,
        settings=settings,
        seed=seed,
        model=model,
        data=train,
        _run=run,
        _tables=whole,
        _chosen=chosen,
        _identity=identity,
    )


def _go_on(
    checkpoints: Checkpoints, runs: Callable[..., Iterator[Run]], num_sweeps: int, progress: bool
) -> Run:
    saved = checkpoints.earlier()
    run = earlier = None if saved is None else storage.unpack_run(saved)
    done = 0 if run is None else run.num_sweeps
    if done > num_sweeps:
        raise InputError(
            f"The run in {checkpoints.folder} already has {done} sweeps. Ask for at least as many."
        )
    with progress_bar(
        f"Resuming after sweep {done}" if done else "Compiling, then sampling", progress
    ) as update:
        update(done, num_sweeps)
        for run in runs(num_sweeps=num_sweeps, earlier=earlier):
            checkpoints.offer(partial(storage.pack_run, run))
            update(run.num_sweeps, num_sweeps)
    assert run is not None
    return run
