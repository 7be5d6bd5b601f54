"""`fit_phases`: from data to a `PhaseFit` in one call."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from jax.sharding import Mesh

from gazezoo._checkpoints import inherited_settings
from gazezoo._fit.fitting import Schedule, fit_kernel
from gazezoo._fit.kernels import SAMPLERS
from gazezoo._fit.representative import best_scoring
from gazezoo._fit.starts import default_starts
from gazezoo._phases import defaults, scores
from gazezoo._phases.order import gain_from_order
from gazezoo._public.phase_fit import PhaseFit, require_storable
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
    num_sweeps: int = 500,
    num_warmup: int = 300,
    num_draws: int = 20,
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
) -> PhaseFit:
    """Find the phases, eye states and topics of a study.

    Arrays grow as the chains need, so nothing is truncated. The phases and states are the consensus
    of all chains, and the topics those of the chain that scores best on the training data.

    Args:
        data: From `gazezoo.features.align` or `Sequences.from_arrays`.
        num_phases: How many phases there are.
        ordered: Whether they come once each and in order, with lengths of their own.
        num_states: A fixed number of eye states. By default it is inferred.
        sampler: "sms", "split-merge", "beam" or "blocked". By default "sms", or "beam" for words alone,
            for one component in each state, and for a fixed number of states.
        num_chains: They run side by side, on as many cores as there are.
        num_sweeps: Sweeps of each chain, warm-up included.
        num_warmup: Sweeps to discard.
        num_draws: How many evenly spaced draws of the parameters each chain keeps for scoring.
        num_starts: Each chain goes on from the best of so many short runs. By default 1, or 8 with
            `num_states`.
        consensus: With False, all labels are those of the best chain's best draw.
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
    named = {
        name: x for name, x in (("ordered", ordered or None), ("num_states", num_states)) if x is not None
    }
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
    sampler_settings = {k: v for k, v in former["sampler"].items() if k in options} | dict(
        sampler_settings or {}
    )
    starts = default_starts(model) if num_starts is None else num_starts
    schedule = Schedule(num_chains, num_sweeps, num_warmup, num_draws, seed, starts)
    if checkpoint is not None:
        require_storable(model, "Leave out checkpoint")
    fields = fit_kernel(
        model,
        SAMPLERS[sampler](model, start=start, capacity=capacity, **sampler_settings),
        data,
        schedule,
        kind="phases",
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
        choose=best_scoring,
        consensus=former["phases"].get("consensus", True) if consensus is None else consensus,
        split=split,
        checkpoint=checkpoint,
        mesh=mesh,
        progress=progress,
    )
    if split is not None:
        best = fields["summary"]["best_chain"] - 1
        fields["summary"] |= scores.held_out(model, fields["_run"].draws, best, *split[:2], seed)
        fields["summary"] |= gain_from_order(model, fields["_run"].draws[best], split[1], seed)
    return PhaseFit(**fields)
