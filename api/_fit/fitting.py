"""From a kernel and data to a fit: sampling with checkpoints, scoring, and the tables."""

import os
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from jax.sharding import Mesh

from gazezoo._checkpoints import Checkpoints, checkpointing
from gazezoo._console import progress_bar
from gazezoo._fit import diagnostics, scores, storage
from gazezoo._fit.clusters import clusters_as_states
from gazezoo._fit.consensus import SURE, spaced
from gazezoo._fit.kernels import kernel_settings
from gazezoo._fit.kinds import main_levels, topic_kinds
from gazezoo._fit.labelling import Labeller
from gazezoo._fit.pooled_labelling import PooledLabeller
from gazezoo._fit.recurrence import reliabilities, topic_recurrence
from gazezoo._fit.representative import Chooser
from gazezoo._fit.sampling import Run, sample
from gazezoo._fit.starts import best_starts
from gazezoo._fit.tables import build_tables, withhold_certainty
from gazezoo.features._study import tables_of
from gazezoo.inference._drivers.process_group import ProcessGroup
from gazezoo.inference._kernels.kernel import PhaseKernel
from gazezoo.models import Capacity, InputError, SequenceModel, Sequences, States
from gazezoo.models._model.scoring import require_scorable
from gazezoo.models.toolkit.checks import require_count


@dataclass(frozen=True)
class Schedule:
    num_chains: int
    num_sweeps: int
    num_warmup: int
    num_draws: int
    seed: int
    num_starts: int

    def __post_init__(self) -> None:
        require_count("The number of chains", self.num_chains)
        require_count("The number of sweeps", self.num_sweeps)
        require_count("The warm-up", self.num_warmup, 0)
        require_count("The number of draws", self.num_draws)
        require_count("The number of starts", self.num_starts)
        if require_count("The seed", self.seed, 0) >= 2**32:
            raise InputError(f"The seed must be below {2**32}.")
        if self.num_sweeps <= self.num_warmup:
            raise InputError(
                f"{self.num_sweeps} sweeps leave no draws after a warm-up of {self.num_warmup}, which they "
                "include. Run more sweeps, or shorten the warm-up (--warmup, num_warmup)."
            )


def _require_scorable(model: SequenceModel, capacity: Capacity) -> None:
    """Refuse at once what could be sampled, but never scored."""
    streams = [stream for stream in model.streams.values() if isinstance(stream, States)]
    chains = (x.own_sizes(capacity)["state" if x.dynamics else "component"] for x in streams)
    require_scorable(len(model.phases.phase_of_node()) if model.num_phases > 1 else 1, chains)


def _sample_or_resume(
    checkpoints: Checkpoints,
    model: SequenceModel,
    kernel: PhaseKernel,
    data: Sequences,
    schedule: Schedule,
    mesh: Mesh | None,
    progress: bool,
) -> Run:
    saved, num_sweeps, starts = checkpoints.earlier(), schedule.num_sweeps, None
    run = earlier = None if saved is None else storage.unpack_run(saved, model)
    shared: dict[str, Any] = {name: getattr(schedule, name) for name in ("seed", "num_chains", "num_warmup")}
    if run is None and schedule.num_starts > 1:
        with progress_bar("Compiling, then choosing among starts", progress) as update:
            starts = best_starts(
                model, kernel, data, num_starts=schedule.num_starts, mesh=mesh, update=update, **shared
            )
    done = 0 if run is None else run.num_sweeps
    if done > num_sweeps:
        raise InputError(
            f"The run in {checkpoints.folder} already has {done} sweeps. Ask for at least as many."
        )
    with progress_bar(
        f"Resuming after sweep {done}" if done else "Compiling, then sampling", progress
    ) as update:
        update(done, num_sweeps)
        shared |= {"num_sweeps": num_sweeps, "num_draws": schedule.num_draws}
        for run in sample(kernel, data, mesh=mesh, earlier=earlier, starts=starts, **shared):
            checkpoints.offer(partial(storage.pack_run, run, model))
            _require_scorable(model, run.capacity)
            update(run.num_sweeps, num_sweeps)
    assert run is not None
    return run


def fit_kernel(
    model: SequenceModel,
    kernel: PhaseKernel,
    data: Sequences,
    schedule: Schedule,
    *,
    kind: str,
    identity: dict[str, Any],
    settings: dict[str, Any],
    choose: Chooser,
    consensus: bool,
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
        choose: Which draw is the representative.
        consensus: Whether all chains supply the phases and states, or that draw alone.
        split: The data's training and test parts, and which sequences are in the second.
    """
    if not isinstance(consensus, bool):
        raise InputError(f"consensus must be True or False, not {consensus!r}.")
    num_sweeps, of_kernel = schedule.num_sweeps, kernel_settings(kernel, model)
    _require_scorable(model, kernel.capacity)
    train, test, held = split or (data, None, np.zeros(data.num_sequences, bool))
    # A refusal names the first difference, so causes come before their effects.
    identity = {
        **{name: identity[name] for name in ("holdout", "sampler") if name in identity},
        **{name: value for name, value in asdict(schedule).items() if name != "num_sweeps"},
        "consensus": consensus,
        "data": storage.fingerprint(train),
        **identity,
        **of_kernel,
        "precision": train.gaze.dtype.name,
    }
    team, of_outliers = ProcessGroup.of(mesh), diagnostics.warn_of_outliers(model, data)
    progress = progress and team.is_first
    with checkpointing(checkpoint, kind, identity, team) as checkpoints:
        team.require_same("their settings", repr((schedule, checkpoint is None)))
        run = _sample_or_resume(checkpoints, model, kernel, train, schedule, mesh, progress)

    whole, chains = tables_of(data), clusters_as_states(model, run.draws)
    with progress_bar("Scoring", progress) as update:
        training = scores.of_each_draw(model, run.draws, train, update)
        choice = choose(chains, training, ["phase", *main_levels(model)])
        draws, chosen = chains[choice.chain], choice.draws[choice.chain]
        pool, single = [draw for chain in chains for draw in spaced(chain)], (model, train, draws, chosen)
        labeller = PooledLabeller(*single, pool) if consensus else Labeller(*single)
        others = [chain for chain in chains if chain is not draws]
        recurrence = {kind: topic_recurrence(labeller, others, kind) for kind in topic_kinds(model)}
        tables = build_tables(labeller, whole, held, test, recurrence)

    summary = {
        "n_trials": data.num_sequences,
        "n_steps": data.num_steps,
        "n_words": sum(
            len(data.channels[name].values) for name, x in model.streams.items() if x.observes_words
        ),
        "n_phases": model.num_phases,
        **tables.counts(model),
        **diagnostics.convergence(model, run, chains, choice),
        **reliabilities(model, chains),
        "n_recurring_topics": None,
        **{
            f"n_recurring_{kind}s": int((x >= 0.5).sum()) if others else None
            for kind, x in recurrence.items()
        },
        "best_chain": choice.chain + 1,
        "training_log_likelihood": [float(scores.pool(chain).sum()) for chain in training],
        "capacity": dict(run.capacity),
        "duration_grid_ms": whole.duration_grid_ms,
        **({} if whole.areas is None else {"n_outside_areas": whole.num_outside}),
        "warnings": of_outliers + diagnostics.warn_of_trouble(model, draws, chosen, train),
    }
    tables = tables._replace(steps=withhold_certainty(tables.steps, model, summary))
    summary["share_of_sure_steps"] = (tables.steps["state_certainty"] >= SURE).mean()
    settings = settings | {
        "consensus": consensus,
        "num_starts": schedule.num_starts,
        "num_chains": schedule.num_chains,
        "num_sweeps": num_sweeps,
        "num_warmup": schedule.num_warmup,
        "num_draws": len(draws),
        **{name: of_kernel[name] for name in ("start", "capacity")},
        **{name: getattr(whole, name) for name in ("features", "step", "topic_per", "group_by")},
        **({} if whole.gaze_lead_ms is None else {"gaze_lead_ms": whole.gaze_lead_ms}),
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
