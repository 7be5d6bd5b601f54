"""`fit`: from any model and its data to a `Fit` in one call. `fit_phases` is the phase model's preset."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from jax.sharding import Mesh

from gazezoo._archive.description import by_path, describe_object
from gazezoo._checkpoints import BUILT_IN_MOVES, DENSITIES, inherited_settings
from gazezoo._fit.arrays import as_sequences
from gazezoo._fit.fitting import fit_kernel
from gazezoo._fit.kernels import SAMPLERS, describe_move, extra_moves, make_kernel, sampler_name
from gazezoo._fit.own_code import own_densities
from gazezoo._fit.schedule import Schedule, default_starts
from gazezoo._fit.storage import pack_state
from gazezoo._phases import defaults, scores
from gazezoo._public.result import Fit, require_storable
from gazezoo.features._study import hold_out
from gazezoo.inference import Start
from gazezoo.inference._kernels.samplers import default_kernel
from gazezoo.models import Capacity, ChainState, InputError, PhaseHMM, SequenceModel, Sequences
from gazezoo.models._base.frames import by_number
from gazezoo.models._sequences import require_sequences
from gazezoo.models.toolkit.checks import require_choice


def fit(
    model: SequenceModel | type[SequenceModel],
    data: Any,
    *,
    sequence: str | Sequence[str] | None = None,
    group: str | None = None,
    kernel: Any = None,
    num_chains: int = 4,
    num_sweeps: int | None = None,
    num_warmup: int | None = None,
    num_draws: int | None = None,
    num_starts: int | None = None,
    consensus: bool | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Fit any model of sequences, such as `gazezoo.fit(HMM, X, num_states=3)`.

    Arrays grow as the chains need, so nothing is truncated.

    Args:
        model: A model, or a class of the zoo, whose `for_data` then makes one.
        data: `Sequences`, an array of (steps, features) or (steps,), several of those in a list or a 3-D
            array, or documents as lists of strings. For `HDPTopics`, a dense or sparse matrix is taken
            as counts, of (documents, words). A data frame serves as an array, and its columns are matched by
            name, here and in the fit's methods.
        sequence: In a frame, the column or columns that name each row's sequence. Its rows must be together,
            in the order of time.
        group: In a frame, the column that names each row's person. Each then has their own transitions.
        kernel: A kernel on this model, a kernel's class or another function that makes one from the model,
            or "sms", "split-merge", "beam" or "blocked". By default, the first of these that suits the model.
        num_chains: They run side by side, on as many cores as there are.
        num_sweeps: Sweeps of each chain, warm-up included. By default 500, and if the chains have not settled
            then, twice as many for as long as that helps, up to 2,000.
        num_warmup: Sweeps to discard: by default 300, or the first half of a run that has gone on by itself.
        num_draws: How many evenly spaced draws each chain keeps. By default the chains keep 400 together.
        num_starts: Each chain goes on from the best of so many short runs. By default 1, or 8 for a
            fixed number of states.
        consensus: With False, only the chain that scores best counts. By default all do.
        seed: Fixes the chains.
        checkpoint: A folder in which to save the chains as they go. If it holds this fit already,
            unfinished or with fewer sweeps, they go on from there and give the same draws. They may then
            discard more and keep more. It is refused if a prior or a density in your own code has changed.
        mesh: Devices along the axes "chains", "sequences" or both, as for `fit_phases`.
        progress: Whether to show a bar on standard error.
        **settings: For a class, further arguments of its `for_data`, such as `emissions="autoregressive"`.
    """
    is_class = isinstance(model, type) and issubclass(model, SequenceModel) and hasattr(model, "for_data")
    if not is_class and not isinstance(model, SequenceModel):
        raise InputError(
            "The first argument is a model, such as StickyHMM or the result of for_data or compose, not "
            f"{getattr(model, '__name__', type(model).__name__)}. "
            "A NumPyro model runs under numpyro.infer.MCMC."
        )
    if settings and not is_class:
        raise InputError(
            f"fit has no argument {next(iter(settings))!r}. Settings go with a model's class, and this model "
            "is already made: use model.with_settings."
        )
    columns = {role: name for role, name in (("sequence", sequence), ("group", group)) if name is not None}
    data = as_sequences(data, model, settings=settings | columns)
    if "emissions" in settings:
        settings["emissions"] = by_number(settings["emissions"], data.channel("gaze").names)
    made: SequenceModel = model.for_data(data, **settings) if is_class else model  # type: ignore[union-attr, assignment]
    made.check_data(data, whole=True)
    starts = default_starts(made) if num_starts is None else num_starts
    schedule = Schedule(num_chains, num_sweeps, num_warmup, num_draws, seed, starts)
    sampler = make_kernel(made, kernel)
    first = pack_state(made, sampler.start) if isinstance(sampler.start, ChainState) else None
    added = extra_moves(sampler, made)
    users_moves = [move for move in added if not move.is_built_in]
    identity: dict[str, Any] = {
        "sampler": sampler_name(sampler),
        DENSITIES: own_densities(made, data),
        BUILT_IN_MOVES: [describe_move(move) for move in added if move.is_built_in],
    }
    for name, value in {"model": made, "extra_moves": users_moves, "first_state": first}.items():
        identity |= by_path(describe_object(value), name)
    recorded = {
        "model": type(made).__name__,
        "kernel": identity["sampler"],
        "extra_moves": [move.name for move in added],
    }
    former = inherited_settings(checkpoint, "fit")["phases"]
    return fit_kernel(
        Fit,
        made,
        sampler,
        data,
        schedule,
        identity=identity,
        settings=recorded,
        consensus=former.get("consensus", True) if consensus is None else consensus,
        checkpoint=checkpoint,
        mesh=mesh,
        progress=progress,
    )


def sampler_options(sampler: str) -> set[str]:
    return set(inspect.signature(SAMPLERS[sampler]).parameters) - {"model", "shared"} | {
        "held_sweeps",
        "period",
    }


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
    found = fit_kernel(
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
        found.summary.update(scores.held_out(found, split[1]))
    return found
