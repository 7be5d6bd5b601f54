"""The phase model, and its special cases by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase import settings as named
from gazezoo.models._phase.family_settings import FAMILY_SETTINGS, describe_family
from gazezoo.models._phase.model import SequenceModel, require_sequences
from gazezoo.models._phase.ordered import OrderedPhases
from gazezoo.models._phase.variables import Capacity
from gazezoo.models._sequences import Sequences

_DYNAMICS = "state_concentration", "transition_concentration", "state_stickiness"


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
        """The model for these data: with eye states if they have gaze, and topics if they have words.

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
        require_choice("preset", preset, named.PRESETS)
        for name in settings:
            require_choice("model setting", name, named.PRESETS[preset])
        if not data._gaze_timeline.size and not data.num_words:
            raise InputError("The data have neither gaze nor words.")
        return cls(
            *named.build(data, num_phases, named.PRESETS[preset], named.suited_to(data, preset, settings))
        )

    def _settings(self) -> dict[str, Any]:
        """Every argument of `for_data`, such that no default or preset plays a part."""
        blocks = self.phases, self.states, self.topics
        found = {name: value for block in blocks for name, value in vars(block).items()}
        found["keywords"] = self.phases._keywords()
        stickiness = self.states.stickiness.tolist()
        found |= {"state_stickiness": stickiness if len(stickiness) > 1 else stickiness[0]}
        found |= {"learn": self.hyperpriors, **describe_family(self.emissions)}
        if isinstance(self.phases, OrderedPhases):
            found["ordered"] = True
        del found["num_states" if self.states.num_states is None else "state_concentration"]
        return {name: found[name] for name in ("num_phases", *named.PRESETS["published"]) if name in found}


class _SpecialCase(SequenceModel):
    """The phase model with one phase, and only gaze or only words."""

    _offers: ClassVar[tuple[str, ...]]
    _defaults: ClassVar[Mapping[str, Any]]

    @classmethod
    def for_data(cls, data: Sequences, **settings: Any) -> Self:
        """The model for these data. The settings are those of `PhaseHMM.for_data` that it has."""
        require_sequences(data)
        for name in settings:
            require_choice(f"setting of {cls.__name__}:", name, (*cls._offers, "learn"))
            if name.endswith("concentration") and settings[name] is None:
                raise InputError(f"{cls.__name__} needs a {name}, not None.")
        present = {"gaze": data._gaze_timeline.size, "words": data.num_words}
        wanted, other = ("gaze", "words") if "emissions" in cls._offers else ("words", "gaze")
        if not present[wanted] or present[other]:
            found = f"have {other} too" if present[wanted] else "have none"
            raise InputError(
                f"{cls.__name__} is a model of {wanted} alone, and these data {found}. "
                f"Build them from the {wanted} only, or use PhaseHMM."
            )
        return cls(
            *named.build(
                data, 1, named.PRESETS["default"] | dict(cls._defaults), named.suited_family(data, settings)
            )
        )


class DPMixture(_SpecialCase):
    """A Dirichlet-process mixture, of Gaussians by default: clusters, with no order in time.

    It has one state, and the clusters are that state's components.
    """

    _offers = "component_concentration", *FAMILY_SETTINGS
    _defaults: ClassVar[Mapping[str, Any]] = {
        "state_concentration": None,
        "component_concentration": 1.0,
        # With the default component_scale, the means are then spread as widely as the data.
        "mean_precision": 0.1,
        "learn": ("component_concentration", "mean_precision"),
    }
    _default_capacity = Capacity(components=128)


class InfiniteHMM(_SpecialCase):
    """The infinite HMM (Beal et al. 2002; Teh et al. 2006): one component in each of any number of states."""

    _offers = *_DYNAMICS, *FAMILY_SETTINGS
    _defaults: ClassVar[Mapping[str, Any]] = {
        "state_concentration": 1.0,
        "transition_concentration": 1.0,
        "component_concentration": None,
        "learn": ("transition_concentration", "mean_precision"),
    }
    _default_capacity = Capacity(states=48)


class StickyHMM(InfiniteHMM):
    """The infinite HMM with a bias towards staying (Fox et al. 2011): `state_stickiness` is 10."""

    _defaults: ClassVar[Mapping[str, Any]] = {**InfiniteHMM._defaults, "state_stickiness": 10.0}


class NestedHMM(_SpecialCase):
    """The infinite HMM whose states are Dirichlet-process mixtures: the phase model's eye states."""

    _offers = *_DYNAMICS, "component_concentration", *FAMILY_SETTINGS
    _defaults: ClassVar[Mapping[str, Any]] = {}


class HDPTopics(_SpecialCase):
    """The hierarchical Dirichlet-process topic model (Teh et al. 2006). Each sequence is a document.

    `context_topic_concentration` is that of a document's weights. `simulate` and `log_likelihood`
    treat every sequence as a new document. The score predicts each phrase from the earlier ones of
    its document, whose topics it counts by their probabilities. That is a proper predictive
    distribution, which equals the model's for up to two phrases and approximates it beyond.
    """

    _offers = "topic_concentration", "context_topic_concentration", "word_concentration"
    _defaults: ClassVar[Mapping[str, Any]] = {
        "topic_concentration": 1.0,
        "phase_topic_concentration": None,
        "context_topic_concentration": 1.0,
        "anchor_ends": False,
    }
    _default_capacity = Capacity(topics=64)

    @classmethod
    def for_data(cls, data: Sequences, **settings: Any) -> Self:
        """The model for these data. It takes the three concentrations and `learn`."""
        model = super().for_data(data, **settings)
        return replace(model, topics=replace(model.topics, by_sequence=True))
