"""`PhaseHMM`: the blocks put together."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gazezoo.models._errors import InputError
from gazezoo.models._phase import density, predictive, simulation
from gazezoo.models._phase.emissions import Emissions
from gazezoo.models._phase.phases import Phases
from gazezoo.models._phase.settings import GAZE_CONCENTRATIONS, PRESETS, Hyperpriors, build_blocks
from gazezoo.models._phase.states import States
from gazezoo.models._phase.topics import Topics
from gazezoo.models._phase.variables import Capacity, ChainState, Parameters
from gazezoo.models._sequences import Sequences


class PhaseHMM(eqx.Module):
    """Phases of a decision that drive eye-movement states and spoken topics (Zheng et al. 2020).

    Make one with `PhaseHMM.for_data`. It is a pytree of hyperparameters, and its methods are pure.

    >>> import jax, numpy as np
    >>> from gazezoo.models import Sequences
    >>> layout = Sequences.from_arrays(gaze=np.zeros((5, 20, 2)))
    >>> model = PhaseHMM.for_data(layout, num_phases=2, state_stickiness=5.0)
    >>> drawn = model.simulate(jax.random.key(0), layout)
    >>> model.log_likelihood(drawn.parameters, drawn.data).shape
    (5,)
    """

    phases: Phases
    states: States
    emissions: Emissions
    topics: Topics
    hyperpriors: Hyperpriors
    """The Gamma (shape, rate) of each learned concentration."""
    num_features: int = eqx.field(static=True)
    """0 without gaze."""
    has_words: bool = eqx.field(static=True)

    @classmethod
    def for_data(
        cls, data: Sequences, num_phases: int = 3, *, preset: str = "default", **settings: Any
    ) -> Self:
        """The model for these data: with eye states if they have gaze, and topics if they have words.

        Args:
            num_phases: How many phases there are. The numbers of states, components and topics
                are inferred.
            preset: "default" suits real data. "published" has the paper's hyperparameters.
            **settings: Values that replace the preset's.
                Phases: `phase_concentration`, `phase_stickiness`, `anchor_ends`, `keywords` (word to
                phase, from 1), `keyword_strength`.
                States: `state_concentration`, `transition_concentration`, `component_concentration`,
                `state_stickiness`.
                Emissions: `centre_mean`, `centre_covariance`, `component_scale`,
                `degrees_of_freedom`, `mean_precision`.
                Topics: `topic_concentration`, `phase_topic_concentration`,
                `context_topic_concentration` (None for no contexts), `word_concentration`.
                `learn` lists the concentrations to infer under a Gamma(1, 1) prior, or maps each to
                its own (shape, rate). The values above are then where they start.
        """
        require_sequences(data)
        if not data._gaze_timeline.size and not data.num_words:
            raise InputError("The data have neither gaze nor words.")
        num_features = data.num_features if data._gaze_timeline.size else 0
        return cls(*build_blocks(data, num_phases, preset, settings), num_features, data.num_words > 0)

    @property
    def num_phases(self) -> int:
        return self.phases.num_phases

    def simulate(
        self,
        key: PRNGKeyArray,
        like: Sequences,
        parameters: Parameters | None = None,
        *,
        capacity: Capacity | None = None,
    ) -> simulation.Simulation:
        """New gaze and words in the places where `like` has them.

        Parameters come from the prior, at the model's own concentrations, unless they are given.
        The result has `data`, the true `state`, `parameters` and `overflow`. Outside `jit`, an
        overflow is an error. The phases obey end anchors and not keywords, and the parameters
        neither, so only a model without anchors draws from the density of `log_joint`.
        """
        self._check(like)
        return simulation.simulate(key, self, like, parameters, capacity or Capacity())

    def log_joint(self, state: ChainState, data: Sequences, *, weights: bool = True) -> Float[Array, ""]:
        """The log density of the data and a chain's state, anchors included.

        With `weights=False` it is conditional on the shared weights and the concentrations. That is
        the one to plot: the log of the unoccupied weight is noisy enough to hide everything else.
        """
        self._check(data)
        return density.log_joint(self._given(state.concentrations), state, data, weights)

    def log_likelihood(self, parameters: Parameters, data: Sequences) -> Float[Array, " sequences"]:
        """Each sequence's log probability with all labels summed out: the held-out score of a draw.

        Anchors play no part, because they are not normalised. Paths through states or components
        beyond the arrays are left out, so this is a lower bound, and a tight one after a fit.
        """
        self._check(data)
        scores: Array = predictive.log_likelihood(self._given(parameters.concentrations), parameters, data)
        return scores

    def _given(self, concentrations: Mapping[str, ArrayLike]) -> Self:
        """The model with these concentrations in place of its own."""
        gaze: dict[str, Any] = {k: v for k, v in concentrations.items() if k in GAZE_CONCENTRATIONS}
        words: dict[str, Any] = {k: v for k, v in concentrations.items() if k not in GAZE_CONCENTRATIONS}
        return replace(self, states=replace(self.states, **gaze), topics=replace(self.topics, **words))

    def _learned(self) -> dict[str, Any]:
        return {
            name: getattr(self.states if name in GAZE_CONCENTRATIONS else self.topics, name)
            for name in self.hyperpriors
        }

    def _settings(self) -> dict[str, Any]:
        """Every argument of `for_data`, such that no default or preset plays a part."""
        blocks = self.phases, self.states, self.emissions, self.topics
        found = {name: value for block in blocks for name, value in vars(block).items()}
        named = [] if self.phases.keyword_phase is None else self.phases.keyword_phase.tolist()
        found["keywords"] = {word: phase + 1 for word, phase in enumerate(named) if phase >= 0}
        found |= {"state_stickiness": float(self.states.stickiness[0]), "learn": self.hyperpriors}
        return {name: found[name] for name in ("num_phases", *PRESETS["published"])}

    def _check(self, data: Sequences) -> None:
        require_sequences(data)
        if data._gaze_timeline.size and data.num_features != self.num_features:
            raise InputError(
                f"The model has {self.num_features} gaze features, and the data have {data.num_features}."
            )
        known = self.topics.vocabulary_size if self.has_words else 0
        if data.num_words and data.vocabulary_size > known:
            raise InputError(
                f"The model knows {known} words, and the data's vocabulary has {data.vocabulary_size}."
            )


def require_sequences(data: object) -> None:
    if not isinstance(data, Sequences):
        raise InputError(
            f"Expected Sequences, not {type(data).__name__}. Make them with gazezoo.features.align or "
            "Sequences.from_arrays."
        )
