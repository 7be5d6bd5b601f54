"""`compose`: a model from a phase process and its streams."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._errors import InputError
from gazezoo.models._families.family import Family
from gazezoo.models._parts.process import PhaseProcess
from gazezoo.models._parts.stream import Stream
from gazezoo.models._parts.trial import try_process, try_stream
from gazezoo.models._phase import settings as named
from gazezoo.models._phase.assembly import GAZE_CONCENTRATIONS
from gazezoo.models._phase.family_settings import FAMILY_SETTINGS
from gazezoo.models._phase.model import SequenceModel, require_sequences
from gazezoo.models._phase.ordered import OrderedPhases
from gazezoo.models._phase.phases import MarkovPhases
from gazezoo.models._phase.variables import Labels
from gazezoo.models._phase.zoo import PhaseHMM
from gazezoo.models._sequences import Sequences

_SITES = (
    *Labels._fields,
    *("centres", "log_state_weights", "log_topic_weights", "log_phase_topic_weights"),
    *("log_density", "num_states", "num_components", "num_topics"),
)


class _Settings:
    _offers: ClassVar[tuple[str, ...]]

    def __init__(self, **settings: Any) -> None:
        for name in settings:
            require_choice(f"setting of {type(self).__name__}:", name, self._offers)
        self._settings = settings

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={x!r}' for k, x in self._settings.items())})"


class States(_Settings):
    """The gaze in `compose`: any number of shared states, between which each phase has its own transitions.

    Args:
        emissions: A family or its name. By default Gaussian, or categorical for areas of interest.
        mixtures: Whether each state is a mixture of any number of components, or a single one.
        **settings: Those of `PhaseHMM.for_data` for the states and emissions.
    """

    _offers = *GAZE_CONCENTRATIONS, "state_stickiness", "num_states", *FAMILY_SETTINGS

    def __init__(
        self, emissions: Family | str | None = None, *, mixtures: bool = True, **settings: Any
    ) -> None:
        if not mixtures and settings.setdefault("component_concentration", None) is not None:
            raise InputError("States without mixtures have no component_concentration.")
        super().__init__(**settings, **({} if emissions is None else {"emissions": emissions}))


class Topics(_Settings):
    """The words in `compose`: any number of shared topics, which each phase weighs in its own way.

    Args:
        contexts: Whether each context of the data, usually the stimulus, varies the phases' weights.
        **settings: Those of `PhaseHMM.for_data` for the topics, and `keywords` and `keyword_strength`.
    """

    _offers = *named.WORD_CONCENTRATIONS, "keywords", "keyword_strength"

    def __init__(self, *, contexts: bool = True, **settings: Any) -> None:
        if not isinstance(contexts, bool):
            raise InputError(
                f"contexts must be True or False, not {contexts!r}. The data say what a context is."
            )
        if not contexts and settings.setdefault("context_topic_concentration", None) is not None:
            raise InputError("Topics without contexts have no context_topic_concentration.")
        super().__init__(**settings)


def _settings_of(name: str, given: Any, kind: type[_Settings], is_in_data: bool) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, kind):
        raise InputError(f"{name} must be {kind.__name__}(...), not {given!r}.")
    if not is_in_data:
        raise InputError(f"The data have no {name}, so leave out {name}={kind.__name__}(...).")
    return given._settings


def _keywords_of(process: PhaseProcess, of_words: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that stand for the keywords which a process was given."""
    settings: dict[str, Any] = {}
    if process.keyword_phase is not None:
        settings["keywords"] = process._keywords()
    if process.keyword_strength != math.inf:
        settings["keyword_strength"] = float(np.asarray(process.keyword_strength))
    if twice := settings.keys() & of_words.keys():
        raise InputError(f"Both the phases and Topics have a setting for {min(twice)}. Give it only once.")
    return settings


def compose(
    data: Sequences,
    *,
    phases: int | PhaseProcess = 3,
    gaze: States | None = None,
    words: Topics | None = None,
    learn: Any = None,
    **streams: Stream,
) -> SequenceModel:
    """A model of these data, assembled from parts. Every part is independent of the others given the phases.

    Examples:
        >>> import numpy as np
        >>> pupil = np.random.default_rng(0).normal(size=(4, 50))
        >>> data = Sequences.from_arrays(words=np.arange(200).reshape(4, 50) % 7, columns={"pupil": pupil})
        >>> from gazezoo.models import Observed
        >>> model = compose(data, phases=MarkovPhases(2), words=Topics(contexts=False), pupil=Observed())
        >>> model.num_phases, list(model.streams)
        (2, ['pupil'])

    Args:
        data: They set the model's sizes, and the scale of its default priors.
        phases: A `PhaseProcess`, or the number of Markov phases as in `PhaseHMM.for_data`.
        gaze: By default `States()`, if the data have gaze.
        words: By default `Topics()`, if the data have words.
        learn: The concentrations to infer, as in `PhaseHMM.for_data`.
        **streams: Each observes the column of the data that has its name.
    """
    require_sequences(data)
    settings = _settings_of("gaze", gaze, States, data._gaze_timeline.size > 0)
    settings = settings | _settings_of("words", words, Topics, data.num_words > 0)
    if learn is not None:
        settings["learn"] = learn
    if isinstance(phases, PhaseProcess):
        settings |= {"anchor_ends": phases.anchor_ends, **_keywords_of(phases, settings)}
    else:
        require_count("phases, unless it is a PhaseProcess,", phases)
    if type(phases) is MarkovPhases:
        settings |= {name: getattr(phases, name) for name in ("phase_concentration", "phase_stickiness")}
    if type(phases) is OrderedPhases:
        settings |= {"ordered": True, "length_shape": phases.length_shape}
    num_phases = phases.num_phases if isinstance(phases, PhaseProcess) else phases
    is_own = isinstance(phases, PhaseProcess) and type(phases) not in (MarkovPhases, OrderedPhases)
    if not streams and (not is_own or not (data._gaze_timeline.size or data.num_words)):
        if data.columns and not (data._gaze_timeline.size or data.num_words):
            raise InputError(
                f"The data have only columns. Give one a stream, as in {min(data.columns)}=Observed()."
            )
        return PhaseHMM.for_data(data, num_phases, **settings)

    require_count("num_phases", num_phases)
    settings = named.suited_to(data, "default", settings)
    model = SequenceModel(*named.build(data, num_phases, named.PRESETS["default"], settings))
    if is_own:
        assert isinstance(phases, PhaseProcess)
        anchors = {name: getattr(model.phases, name) for name in ("keyword_phase", "keyword_strength")}
        own = replace(phases, anchor_ends=bool(phases.anchor_ends), **anchors)
        model = replace(model, phases=try_process(own, data))
    for name, stream in streams.items():
        if not isinstance(stream, Stream):
            raise InputError(
                f"{name} must be a Stream, such as Observed(), not {stream!r}. Settings belong to their "
                "part, as in gaze=States(state_stickiness=5)."
            )
        if not name.isidentifier() or name in (*_SITES, *named.PRESETS["default"]):
            raise InputError(f"A stream cannot be named {name!r}. Give its column another, plain name.")
        model = replace(model, streams=model.streams | {name: stream._bound(name, num_phases, data)})
    for name, part in model._parts.items():
        if explained := set(part.covariates) & set(streams):
            raise InputError(f"{min(explained)} is a stream, so it cannot be a covariate of {name} too.")
    for stream in model.streams.values():
        try_stream(stream, data)
    return model
