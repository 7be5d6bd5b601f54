"""`compose`: a model from a phase process and its streams."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from gazezoo import models
from gazezoo.models import GazezooWarning, InputError, PhaseProcess, SequenceModel, Sequences
from gazezoo.models._model.validation import validate_process, validate_stream
from gazezoo.models._sequences import require_sequences
from gazezoo.models.toolkit.checks import require_count, require_positive
from gazezoo.models.toolkit.concentrations import usual_priors

_Model = TypeVar("_Model", bound=SequenceModel)
_RESERVED = "phase", "labels", "parts", "concentrations", "finite", "of", "updated", "log_density", "centres"


def compose(
    data: Sequences, *, phases: int | PhaseProcess = 3, learn: Any = None, **streams: Any
) -> SequenceModel:
    """Return a model of these data. Its streams are independent of each other given the phases.

    Examples:
        >>> from gazezoo.models import Observed, States, Topics
        >>> rng = np.random.default_rng(0)
        >>> left, pupil, said = *rng.normal(size=(2, 4, 50)), rng.integers(7, size=(4, 50))
        >>> data = Sequences.from_arrays(columns={"left": left, "pupil": pupil, "said": said})
        >>> model = compose(data, phases=2, left=States(mixtures=False), pupil=Observed(), said=Topics())
        >>> model.num_phases, list(model.streams)
        (2, ['left', 'pupil', 'said'])

    Args:
        data: They set the model's sizes, and the scale of its default priors.
        phases: A `PhaseProcess`, or a number of `MarkovPhases`.
        learn: The concentrations to infer under their usual Gamma priors, or a dict with the (shape, rate)
            of each. A name holds for every stream that has it, or for one, as in "left.state_stickiness".
            By default each stream chooses its own.
        **streams: Each explains the channel of its name. Unless they are given, the channels `gaze` and
            `words` get `States()` and `Topics()`.
    """
    require_sequences(data)
    usual = {kind.usual_name: kind() for kind in (models.States, models.Topics) if data.has(kind.usual_name)}
    streams = usual | {name: stream for name, stream in streams.items() if stream is not None}
    if not streams:
        example = f", as in {min(data.channels)}=Observed()" if data.channels else ""
        raise InputError(
            f"The data have neither gaze nor words. Give one of their columns a stream{example}."
        )
    if not isinstance(phases, PhaseProcess):
        phases = models.MarkovPhases(require_count("phases, unless it is a PhaseProcess,", phases))
    for name, stream in streams.items():
        if not isinstance(stream, models.AbstractStream):
            raise InputError(
                f"{name} must be a stream, such as States(), Topics() or Observed(), not {stream!r}. "
                "Settings belong to their part, as in gaze=States(state_stickiness=5)."
            )
        phases = stream.guide_phases(name, phases, data)
    phases = phases.bind(data)
    model = SequenceModel(phases, {k: x.bind(k, phases.num_phases, data) for k, x in sorted(streams.items())})
    _validate(model, data)
    return model if learn is None else learning(model, learn)


def _validate(model: SequenceModel, data: Sequences) -> None:
    # Each name is to be that of one NumPyro site, and of one column of the tables.
    names = [*model.streams, *(n for x in model.levels().values() for n in (x.name, f"num_{x.axis}"))]
    names += [x.qualify(own) for x in model.streams.values() for own in x.hyperparameters()]
    for name in model.streams:
        if not name.isidentifier() or name in _RESERVED or names.count(name) > 1:
            raise InputError(f"A stream cannot be named {name!r}. Give its column another, plain name.")
    if not isinstance(model.phases, models.MarkovPhases | models.OrderedPhases):
        validate_process(model.phases, data)
    for name, part in model.parts.items():
        if explained := set(part.covariates) & set(model.streams):
            raise InputError(f"{min(explained)} is a stream, so it cannot be a covariate of {name} too.")
        if isinstance(part, models.Stream):
            validate_stream(part, data)
    model.check_data(data, unknown_groups=True)
    if data.num_groups > model.num_groups:
        warnings.warn(
            f"The data have {data.num_groups} groups, which play no part in this model: only the transitions "
            "of States, an HMM or LogisticPhases differ by group. Leave out group=, or give the groups as "
            "context= to let Topics vary.",
            GazezooWarning,
            stacklevel=3,
        )


def learning(model: _Model, learn: Any) -> _Model:
    """Return the model that learns just these concentrations."""
    if isinstance(learn, str) or not isinstance(learn, Iterable):
        raise InputError("learn must list concentrations, or map each to its Gamma prior's (shape, rate).")
    priors = dict(learn) if isinstance(learn, Mapping) else usual_priors(map(str, learn))
    offered = {(name, own) for name, stream in model.streams.items() for own in stream.concentrations()}
    chosen: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in model.streams}
    for name, prior in sorted(priors.items(), key=lambda item: "." in item[0]):
        require_positive(f"The prior of {name}", prior)
        if np.shape(prior) != (2,):
            raise InputError(f"The prior of {name} must be a Gamma distribution's (shape, rate).")
        if not (owners := [(owner, own) for owner, own in offered if name in (own, f"{owner}.{own}")]):
            others = ", ".join(sorted({own for _, own in offered})) or "none"
            raise InputError(
                f"Cannot learn {name}: the model for these data does not have it. It has {others}."
            )
        for owner, own in owners:
            chosen[owner][own] = float(prior[0]), float(prior[1])
    return model.map_streams(lambda stream: stream.learning(chosen[stream.name]))
