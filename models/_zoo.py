"""The classic models, and the phase model with its special cases, by name. Each is a call of `compose`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from gazezoo import models
from gazezoo.models import InputError, MarkovPhases, OrderedPhases, SequenceModel, Sequences, States, Topics
from gazezoo.models._base.frames import by_number
from gazezoo.models._base.outliers import without_outliers
from gazezoo.models._families.inputs import as_names
from gazezoo.models._families.scales import mean_and_variance
from gazezoo.models._model.compose import compose, learning
from gazezoo.models._sequences import require_sequences
from gazezoo.models._streams.topics.stream import CONCENTRATIONS
from gazezoo.models.toolkit.checks import as_numbers, require_choice, require_count
from gazezoo.models.toolkit.families import PRIOR_SETTINGS, describe_family, part_of_product

_OF_MARKOV = "phase_concentration", "phase_stickiness", "anchor_ends"
_DYNAMICS = ("state_concentration", "transition_concentration", "state_stickiness")
_EMISSIONS = ("emissions", *PRIOR_SETTINGS)
_OF_STATES = *_DYNAMICS, "component_concentration", "num_states", *_EMISSIONS
_OF_PHASES = *_OF_MARKOV, "ordered", "length_shape", "keyword_strength"
_PUBLISHED = {
    "anchor_ends": False,
    "state_stickiness": 0.0,
    "emission_defaults": {"centre_mean": 0.0, "centre_covariance": 100.0, "component_scale": 0.5},
    "phase_topic_concentration": 1 / 16,
    "context_topic_concentration": None,
    "learn": (),
}


def _only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


class PhaseHMM(SequenceModel):
    """Phases of a decision that drive eye-movement states and spoken topics (Zheng et al. 2020).

    Examples:
        >>> import jax, numpy as np
        >>> layout = Sequences.from_arrays(gaze=np.zeros((5, 20, 2)))
        >>> model = PhaseHMM.for_data(layout, num_phases=2, state_stickiness=5.0)
        >>> drawn = model.simulate(jax.random.key(0), layout)
        >>> model.log_likelihood(drawn.parameters, drawn.data).shape
        (5,)
    """

    @classmethod
    def for_data(
        cls, data: Sequences, num_phases: int = 3, *, preset: str = "default", **settings: Any
    ) -> Self:
        """Return the model for these data: with eye states if they have gaze, and topics if they have words.

        Args:
            num_phases: How many phases there are. The numbers of states, components and topics
                are inferred.
            preset: "default" suits real data, and follows their scale and groups. "published" has the
                paper's hyperparameters. Under both, areas of interest get categorical emissions.
            **settings: Values that replace the preset's.
                Phases: `phase_concentration`, `phase_stickiness`, `anchor_ends`, `keywords` (word to
                phase, from 1), `keyword_strength`. With `ordered`, they are `OrderedPhases` of a
                `length_shape`, and the first three do not apply.
                States: `state_concentration`, `transition_concentration`, `component_concentration`
                (None for one component a state), `state_stickiness` (a number, or one for each group).
                `num_states` fixes their number, and gives each three components.
                Emissions: `emissions` is "gaussian", "diagonal", "categorical" or a `Family`. The
                first two take `centre_mean`, `centre_covariance`, `component_scale`,
                `degrees_of_freedom` and `mean_precision`, and the third `num_categories` and
                `category_concentration`.
                Topics: `topic_concentration`, `phase_topic_concentration`,
                `context_topic_concentration` (None for no contexts), `word_concentration`.
                `learn` lists the concentrations to infer under a Gamma(1, 1) prior, or maps each to
                its own (shape, rate). The values above are then where they start. It may also name
                `state_stickiness` and `mean_precision`. By default the second is learned, unless it is given.
        """
        require_sequences(data)
        require_count("num_phases", num_phases)
        require_choice("preset", preset, ("default", "published"))
        for name in settings:
            require_choice(
                "model setting", name, (*_OF_PHASES, *_OF_STATES, *CONCENTRATIONS, "keywords", "learn")
            )
        if (ordered := settings.get("ordered", False)) not in (True, False):
            raise InputError(f"ordered must be true or false, not {ordered!r}.")
        for name in _OF_MARKOV if ordered else ("length_shape",):
            if settings.get(name):
                raise InputError(
                    f"{name} is not a setting of phases that are {'' if ordered else 'not '}ordered."
                )
        for channel, names in (("gaze", _OF_STATES), ("words", (*CONCENTRATIONS, "keywords"))):
            for name, value in ({} if data.has(channel) else _only(settings, *names)).items():
                if name in ("num_states", "keywords") and value:
                    raise InputError(f"These data have no {channel}, so leave out {name}.")
                if (
                    name not in ("emissions", "keywords")
                    and value is not None
                    and np.isnan(as_numbers(value)).any()
                ):
                    raise InputError(f"{name} must be a number or an array of numbers, not {value!r}.")
        if preset == "published":
            settings = (
                _PUBLISHED
                | ({} if settings.get("num_states") else {"transition_concentration": 1 / 16})
                | settings
            )
        own = _only(settings, "keyword_strength", *(["length_shape"] if ordered else _OF_MARKOV))
        streams = {
            "gaze": States(**_only(settings, *_OF_STATES, "emission_defaults")),
            "words": Topics(**_only(settings, *CONCENTRATIONS, "keywords")),
        }
        phases = OrderedPhases(num_phases, **own) if ordered else MarkovPhases(num_phases, **own)
        model = compose(
            data, phases=phases, learn=settings.get("learn"), **_only(streams, *filter(data.has, streams))
        )
        return cls(model.phases, model.streams)

    def settings(self) -> dict[str, Any]:
        """Return every argument of `for_data` that the model has, such that no default plays a part."""
        found = {name: value for part in self.parts.values() for name, value in vars(part).items()}
        named = [] if self.phases.keyword_phase is None else np.asarray(self.phases.keyword_phase).tolist()
        found["keywords"] = {word: phase + 1 for word, phase in enumerate(named) if phase >= 0}
        found |= {"keyword_strength": self.phases.keyword_strength, "learn": self.hyperpriors}
        if isinstance(self.phases, OrderedPhases):
            found["ordered"] = True
        if "emissions" in found:
            stickiness = found["state_stickiness"].tolist()
            found |= describe_family(found.pop("emissions"))
            found["state_stickiness"] = stickiness if len(stickiness) > 1 else stickiness[0]
            del found["num_states" if found["num_states"] is None else "state_concentration"]
        return _only(found, "num_phases", *_OF_PHASES, "keywords", *_OF_STATES, *CONCENTRATIONS, "learn")


class _OneStream(SequenceModel):
    """One phase, and one stream of `_kind` with `_defaults`, which also `_learns` these concentrations."""

    _kind: ClassVar[Any] = States
    _offers: ClassVar[tuple[str, ...]]
    _defaults: ClassVar[Mapping[str, Any]]
    _learns: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def for_data(cls, data: Sequences, *, learn: Any = None, **settings: Any) -> Self:
        """Return the model for these data. The settings are those of `PhaseHMM.for_data` that it has."""
        require_sequences(data)
        for name in settings:
            require_choice(f"setting of {cls.__name__}:", name, (*cls._offers, "learn"))
            if name.endswith("concentration") and settings[name] is None:
                raise InputError(f"{cls.__name__} needs a {name}, not None.")
        (other,) = {"gaze", "words"} - {wanted := cls._kind.usual_name}
        if not data.has(wanted) or data.has(other):
            found = f"have {other} too" if data.has(wanted) else "have none"
            raise InputError(
                f"{cls.__name__} is a model of {wanted} alone, and these data {found}. "
                f"Build them from the {wanted} only, or use PhaseHMM."
            )
        stream = cls._kind(**{**cls._defaults, **settings})
        model = compose(data, phases=MarkovPhases(1, anchor_ends=False), **{wanted: stream})
        return learning(
            cls(model.phases, model.streams), [*model.hyperpriors, *cls._learns] if learn is None else learn
        )


def _suited_emissions(data: Sequences, emissions: Any) -> Any:
    """Return the emissions of a classic model, as `build_family` takes them."""
    channel = data.channels["gaze"]
    points = np.asarray(channel.values, float)
    kind = by_number(emissions or ("categorical" if channel.categories else "gaussian"), channel.names)
    if isinstance(kind, str) and (np.isnan(points).any(1) > np.isnan(points).all(1)).any():
        if kind in ("gaussian", "autoregressive", "student-t"):
            warnings.warn(
                "Some steps lack only some of their features, so each feature has a family of its own, and "
                "they are independent within a state. Give emissions by column to choose this yourself.",
                models.GazezooWarning,
                stacklevel=5,
            )
        names = channel.names or [f"feature_{at + 1}" for at in range(points.shape[1])]
        kind = {name: (kind, [at]) for at, name in enumerate(names)}
    if not isinstance(kind, Mapping) or isinstance(kind.get("family"), str):
        return _within_states(kind, points)
    parts = {name: part_of_product(name, part, points.shape[1]) for name, part in kind.items()}
    return {name: (_within_states(own, points[:, at]), at) for name, (own, at) in parts.items()}


def _within_states(kind: Any, points: np.ndarray) -> Any:
    """Return a Gaussian family with a prior on its variances that states far apart do not inflate.

    Most steps stay in their state, so the median change from one to the next measures the spread within.
    """
    if not isinstance(kind, str) or kind not in ("gaussian", "diagonal"):
        return kind
    if len(points := without_outliers(points[~np.isnan(points).any(1)])) < 2:
        return kind
    within, most = np.median(np.diff(points, axis=0) ** 2, 0), 0.1 * mean_and_variance(points)[1]
    return {"family": kind, "component_scale": np.where(within > 0, np.minimum(within, most), most)}


class _Classic(SequenceModel):
    """One phase, and a stream of `FiniteStates`. `_offers` is its own setting."""

    _offers: ClassVar[str]

    @classmethod
    def _of(
        cls, data: Sequences, process: models.PhaseProcess, emissions: Any, unknown: Mapping[str, Any]
    ) -> Self:
        for name in unknown:
            require_choice(f"setting of {cls.__name__}:", name, ("num_states", "emissions", cls._offers))
        if not data.has("gaze") or data.has("words"):
            raise InputError(
                f"{cls.__name__} is a model of the channel gaze alone. Use compose for these data."
            )
        model = compose(data, phases=1, gaze=models.FiniteStates(process, _suited_emissions(data, emissions)))
        return cls(model.phases, model.streams)


class HMM(_Classic):
    """The hidden Markov model, with a fixed number of states. With a `Regression`, it is the GLM-HMM."""

    _offers = "transition_covariates"

    @classmethod
    def for_data(
        cls,
        data: Sequences,
        num_states: int | None = None,
        *,
        emissions: Any = None,
        transition_covariates: Sequence[str] = (),
        **unknown: Any,
    ) -> Self:
        """Return the model. If the data have groups, each has its own transitions around a shared mean.

        Args:
            num_states: How many states there are.
            emissions: A family or its name, or a dict with one for each column. By default Gaussian.
            transition_covariates: Columns on which the log odds of the transitions depend.
        """
        require_sequences(data)
        process: models.PhaseProcess = MarkovPhases(size := require_count("num_states", num_states))
        if as_names(transition_covariates) or data.num_groups > 1:
            process = models.LogisticPhases(size, covariates=as_names(transition_covariates))
        return cls._of(data, process, emissions, unknown)


class HSMM(_Classic):
    """The hidden semi-Markov model, in which a visit to a state has a negative-binomial length."""

    _offers = "length_shape"

    @classmethod
    def for_data(
        cls,
        data: Sequences,
        num_states: int | None = None,
        *,
        emissions: Any = None,
        length_shape: int | None = None,
        **unknown: Any,
    ) -> Self:
        """Return the model. The other arguments are those of `HMM.for_data`.

        Args:
            length_shape: 1 gives the geometric lengths of an HMM. By default each state learns its own.
        """
        require_sequences(data)
        process = models.SemiMarkovPhases(require_count("num_states", num_states, 2), length_shape)
        return cls._of(data, process, emissions, unknown)


class DPMixture(_OneStream):
    """A Dirichlet-process mixture, of Gaussians by default: clusters, with no order in time.

    It has one state, and the clusters are that state's components.
    """

    _offers, _learns = ("component_concentration", *_EMISSIONS), ("component_concentration",)
    # With the default component_scale, this mean_precision spreads the means as widely as the data.
    _defaults: ClassVar[Mapping[str, Any]] = {
        "dynamics": False,
        "component_concentration": 1.0,
        "emission_defaults": {"mean_precision": 0.1},
        "slots": (16, 128),
    }


class InfiniteHMM(_OneStream):
    """The infinite HMM (Beal et al. 2002; Teh et al. 2006): one component in each of any number of states."""

    _offers, _learns = (*_DYNAMICS, *_EMISSIONS), ("transition_concentration",)
    _defaults: ClassVar[Mapping[str, Any]] = {
        "mixtures": False,
        "state_concentration": 1.0,
        "transition_concentration": 1.0,
        "state_stickiness": 0.0,
        "slots": (48, 16),
    }


class StickyHMM(InfiniteHMM):
    """The infinite HMM with a bias towards staying (Fox et al. 2011): `state_stickiness` is 10."""

    _defaults: ClassVar[Mapping[str, Any]] = {**InfiniteHMM._defaults, "state_stickiness": 10.0}


class NestedHMM(_OneStream):
    """The infinite HMM whose states are Dirichlet-process mixtures: the phase model's eye states."""

    _offers = *_DYNAMICS, "component_concentration", *_EMISSIONS
    _defaults: ClassVar[Mapping[str, Any]] = {"transition_concentration": 1 / 16}


class HDPTopics(_OneStream):
    """The hierarchical Dirichlet-process topic model (Teh et al. 2006). Each sequence is a document.

    `context_topic_concentration` is that of a document's weights. `simulate` and `log_likelihood`
    treat every sequence as a new document. The score predicts each phrase from the earlier ones of
    its document, whose topics it counts by their probabilities. That is a proper predictive
    distribution, which equals the model's for up to two phrases and approximates it beyond.
    """

    _kind, _offers = Topics, ("topic_concentration", "context_topic_concentration", "word_concentration")
    _defaults: ClassVar[Mapping[str, Any]] = {
        "documents": True,
        "topic_concentration": 1.0,
        "context_topic_concentration": 1.0,
        "slots": 64,
    }
