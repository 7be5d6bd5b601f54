"""`SequenceModel`: the blocks put together."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gazezoo.models._checks import require_choice
from gazezoo.models._errors import InputError
from gazezoo.models._phase import density, predictive, settings, simulation, sites, summed_out
from gazezoo.models._phase.assembly import Assembly
from gazezoo.models._phase.states import FIXED_COMPONENTS
from gazezoo.models._phase.variables import Capacity, ChainState, Parameters
from gazezoo.models._sequences import Sequences


class SequenceModel(Assembly):
    """A model of sequences. Make one with a subclass's `for_data`, or `compose`.

    A model is a pytree of hyperparameters, and its methods are pure. Called with data, it is a
    NumPyro model.
    """

    _default_capacity: ClassVar[Capacity] = Capacity()
    """Enough for the class's default concentrations and the default start."""

    def with_settings(self, **values: Any) -> Self:
        """The model with other hyperparameters, which may be the values of NumPyro sites.

        They are the concentrations, the stickinesses, and the fields of the emission family, each
        in the shape that it has. `state_stickiness` is one number, or one for each group. A
        concentration that is set here is no longer learned. Nor is a parameter of a composed model's
        part, which is set as in `pupil={"scale": 0.5}` or `phases={"slope": slope}`.
        """
        return settings.replaced(self, values)

    def simulate(
        self,
        key: PRNGKeyArray,
        like: Sequences,
        parameters: Parameters | None = None,
        *,
        capacity: Capacity | None = None,
        finite: bool = False,
    ) -> simulation.Simulation:
        """New gaze and words in the places where `like` has them.

        Parameters come from the prior, at the model's own concentrations, unless they are given.
        With `finite`, that is the prior of the weak limit whose size is the capacity.
        The result has `data`, the true `state`, `parameters` and `overflow`. Outside `jit`, an
        overflow is an error. The phases obey end anchors and not keywords, and the parameters
        neither, so only a model without anchors draws from the density of `log_joint`.
        """
        self._check(like, values=False)
        return simulation.simulate(key, self, like, parameters, self._sized(capacity), finite)

    def log_joint(self, state: ChainState, data: Sequences, *, weights: bool = True) -> Float[Array, ""]:
        """The log density of the data and a chain's state, anchors included.

        With `weights=False` it is conditional on the shared weights and the concentrations. That is
        the one to plot: the log of the unoccupied weight is noisy enough to hide everything else.
        Weights with a Dirichlet prior (each phase's topic weights, and those of the weak limit)
        count by the density of their logs.
        """
        self._check(data)
        return density.log_joint(self._with_learned(state.concentrations), state, data, weights)

    def log_likelihood(self, parameters: Parameters, data: Sequences) -> Float[Array, " sequences"]:
        """Each sequence's log probability with all labels summed out: the held-out score of a draw.

        Anchors play no part, because they are not normalised. Paths through states or components
        beyond the arrays are left out, so this is a lower bound, and a tight one after a fit. A
        sequence of group -1 belongs to each of the model's groups with equal probability.
        """
        self._check(data, unknown_groups=True)
        scores: Array = predictive.log_likelihood(
            self._with_learned(parameters.concentrations), parameters, data
        )
        return scores

    def __call__(
        self,
        data: Sequences,
        *,
        capacity: Capacity | None = None,
        finite: bool = False,
        predict: str | None = None,
    ) -> None:
        """The NumPyro model, whose log density is `log_joint`.

        Its sites are the learned concentrations, those that it has of `phase`, `log_state_weights`,
        `state`, `component`, `centres`, `log_topic_weights`, `log_phase_topic_weights` and `topic`,
        and the observed `gaze` and `words`. A stream adds its column, as `pupil`, and each part its
        parameters, as `pupil.mean`.

        Args:
            capacity: The sizes of the sites' arrays.
            finite: Use the weak limit of that size, as `BlockedGibbs` does.
            predict: For `Predictive`. "prior" draws the gaze and words without looking at those
                of `data`. "posterior" draws replicas of them, and needs posterior draws of all
                other sites.
        """
        if predict is not None:
            require_choice("predict", predict, ("prior", "posterior"))
        self._check(data, values=predict != "prior", whole=True)
        sites.sample_sites(self, data, self._sized(capacity), finite, predict)

    def summed_out(self, data: Sequences, capacity: Capacity) -> Parameters:
        """A NumPyro model with continuous sites only: the weak limit, with its labels summed out.

        It runs under NUTS and SVI, and has the posterior that `BlockedGibbs` samples at the same
        capacity. It returns its parameters, for `log_likelihood` and `simulate`.
        """
        self._check(data)
        return summed_out.sample_parameters(self, data, self._sized(capacity))

    def _sized(self, capacity: Capacity | None) -> Capacity:
        """The capacity, or the default one, with just the slots of each level whose size the model fixes."""
        if capacity is not None and not isinstance(capacity, Capacity):
            raise InputError(f"capacity must be a Capacity, such as Capacity(states=20), not {capacity!r}.")
        levels = {
            "states": self.states.state_concentration,
            "components": self.states.component_concentration,
        }
        sizes = {"states": size, "components": FIXED_COMPONENTS} if (size := self.states.num_states) else {}
        sizes |= {axis: 1 for axis, concentration in levels.items() if concentration is None}
        return replace(capacity or self._default_capacity, **sizes)

    def _check(
        self, data: Sequences, *, values: bool = True, unknown_groups: bool = False, whole: bool = False
    ) -> None:
        """Refuse data that the model cannot describe, or with `whole`, that lack a part of it."""
        require_sequences(data)
        for part in self._parts.values():
            part._check(data)
        if data._gaze_timeline.size and data.num_features != self.num_features:
            raise InputError(
                f"The model has {self.num_features} gaze features, and the data have {data.num_features}."
                + (" Are they transposed?" if data._gaze_timeline.size == self.num_features else "")
            )
        known = self.topics.vocabulary_size if self.has_words else 0
        if data.num_words and data.vocabulary_size > known:
            raise InputError(
                f"The model knows {known} words, and the data's vocabulary has {data.vocabulary_size}."
            )
        parts = (
            ("gaze", self.num_features, data._gaze_timeline.size),
            ("words", self.has_words, data.num_words),
        )
        for name, modelled, present in parts:
            if whole and modelled and not present:
                raise InputError(
                    f"The model has {name}, and these data have none. "
                    + (
                        f"Use {type(self).__name__}.for_data(data)."
                        if hasattr(self, "for_data")
                        else "Compose one for them."
                    )
                )
        if values and data._gaze_timeline.size and not isinstance(data.gaze, jax.core.Tracer):
            self.emissions.check(np.asarray(data.gaze))
        if (groups := self.states.num_groups) > 1:
            if data.num_groups > groups:
                raise InputError(f"The model has {groups} groups, and the data have {data.num_groups}.")
            if (
                not unknown_groups
                and not isinstance(data.group, jax.core.Tracer)
                and -1 in data.group.tolist()
            ):
                raise InputError("Some sequences have the unknown group, -1. They can only be scored.")


def require_sequences(data: object) -> None:
    if not isinstance(data, Sequences):
        raise InputError(
            f"Expected Sequences, not {type(data).__name__}. Make them with gazezoo.features.align or "
            "Sequences.from_arrays."
        )
