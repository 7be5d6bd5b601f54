"""`fit`: from any model and its data to a `Fit` in one call."""

import os
from typing import Any

from jax.sharding import Mesh

from gazezoo._archive.description import by_path, describe_object
from gazezoo._checkpoints import BUILT_IN_MOVES, DENSITIES, inherited_settings
from gazezoo._fit.arrays import as_sequences
from gazezoo._fit.fitting import fit_kernel
from gazezoo._fit.kernels import describe_move, extra_moves, make_kernel, sampler_name
from gazezoo._fit.own_code import own_densities
from gazezoo._fit.schedule import Schedule, default_starts
from gazezoo._fit.storage import pack_state
from gazezoo._public.result import Fit
from gazezoo.models import ChainState, InputError, SequenceModel


def fit(
    model: SequenceModel | type[SequenceModel],
    data: Any,
    *,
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
    """Fit any model of sequences, such as `gazezoo.fit(StickyHMM, X)`.

    Arrays grow as the chains need, so nothing is truncated.

    Args:
        model: A model, or a class of the zoo, whose `for_data` then makes one.
        data: `Sequences`, an array of (steps, features) or (steps,), several of those in a list or a 3-D
            array, or documents as lists of strings. For `HDPTopics`, a dense or sparse matrix is taken
            as counts, of (documents, words). A data frame serves as an array, and its columns are matched by
            name, here and in the fit's methods.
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
    data = as_sequences(data, model, settings=settings)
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
