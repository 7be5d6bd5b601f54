"""`fit_phases`: the phase model's preset, from a study to a `Fit` in one call."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from jax.sharding import Mesh

from gazezoo._checkpoints import inherited_settings
from gazezoo._fit.fitting import fit_kernel
from gazezoo._fit.kernels import SAMPLERS
from gazezoo._fit.schedule import Schedule, default_starts
from gazezoo._phases import defaults, scores
from gazezoo._public.result import Fit, require_storable
from gazezoo.features._study import hold_out
from gazezoo.inference import Start
from gazezoo.inference._kernels.samplers import default_kernel
from gazezoo.models import Capacity, InputError, PhaseHMM, Sequences
from gazezoo.models._sequences import require_sequences
from gazezoo.models.toolkit.checks import require_choice


def sampler_options(sampler: str) -> set[str]:
    return set(inspect.signature(SAMPLERS[sampler]).parameters) - {"model", "shared"} | {"held_sweeps"}


def fit_phases(
    data: Sequences,
    num_phases: int = 3,
    *,
    ordered: bool = False,
    num_states: int | None = None,
    sampler: str | None = None,
    num_chains: int = 4,
    num_sweeps: int | None = None,
    num_warmup: int | None = None,
    num_draws: int | None = None,
    num_starts: int | None = None,
    consensus: bool | None = None,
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
) -> Fit:
    """Find the phases, eye states and topics of a study.

    It is `fit` of a `PhaseHMM`, with a holdout, and with predictive checks in its report.

    Args:
        data: From `gazezoo.features.align` or `Sequences.from_arrays`.
        num_phases: How many phases there are.
        ordered: Whether they come once each and in order, with lengths of their own.
        num_states: A fixed number of eye states. By default it is inferred.
        sampler: "sms", "split-merge", "beam" or "blocked". By default "sms", or "beam" for words alone,
            for one component in each state, and for a fixed number of states.
        num_chains: They run side by side, on as many cores as there are.
        num_sweeps, num_warmup, num_draws: As for `fit`. By default the chains run until they have settled.
        num_starts: Each chain goes on from the best of so many short runs. By default 1, or 8 with
            `num_states`.
        consensus: With False, only the chain that scores best counts. By default all do.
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
    named = {k: x for k, x in (("ordered", ordered or None), ("num_states", num_states)) if x is not None}
    former = inherited_settings(checkpoint, "phases")
    sampler = sampler or former["phases"].get("sampler")
    model_settings = defaults.suited_settings(data, sampler, {**(model_settings or {}), **named})
    if misplaced := {"preset", "num_phases", "data"} & set(model_settings):
        raise InputError(f"{misplaced.pop()} is an argument of its own, not one of the model's settings.")
    model_settings = former["model"] | model_settings
    if start is None and (earlier := Start(**former["start"])) != Start():
        start = earlier
    if capacity is None and former["capacity"]:
        capacity = Capacity(**former["capacity"])

    split = None if holdout is None else hold_out(data, holdout, holdout_by, seed)
    model = PhaseHMM.for_data(split[0] if split else data, num_phases, preset=preset, **model_settings)
    sampler = sampler or next(name for name, kind in SAMPLERS.items() if kind is default_kernel(model))
    require_choice("sampler", sampler, SAMPLERS)
    options = sampler_options(sampler)
    for name in sampler_settings or {}:
        require_choice(f"setting of the {sampler} sampler", name, sorted(options))
    inherited = {name: value for name, value in former["sampler"].items() if name in options}
    sampler_settings = inherited | dict(sampler_settings or {})
    starts = default_starts(model) if num_starts is None else num_starts
    schedule = Schedule(num_chains, num_sweeps, num_warmup, num_draws, seed, starts)
    if checkpoint is not None:
        require_storable(model, "Leave out checkpoint")
    fit = fit_kernel(
        Fit,
        model,
        SAMPLERS[sampler](model, start=start, capacity=capacity, **sampler_settings),
        data,
        schedule,
        identity={"holdout": holdout and [holdout, holdout_by], "sampler": sampler, **model.settings()},
        settings={
            "num_phases": num_phases,
            "sampler": sampler,
            "holdout": holdout,
            "holdout_by": holdout_by,
            "preset": preset,
            "model_settings": model_settings,
            "sampler_settings": sampler_settings,
        },
        consensus=former["phases"].get("consensus", True) if consensus is None else consensus,
        split=split,
        checkpoint=checkpoint,
        mesh=mesh,
        progress=progress,
    )
    if split is not None:
        fit.summary.update(scores.held_out(fit, split[1]))
    return fit
