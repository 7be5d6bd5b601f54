"""What the phase model and its samplers ask of an emission family."""

import abc
from typing import Any

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray


class Emissions(eqx.Module):
    """A conjugate family whose components gather around the centre of their state.

    Statistics, centres and components are pytrees of the family's own choosing. Their leading axes
    are batch axes, which broadcast against each other.
    """

    @abc.abstractmethod
    def statistics(
        self,
        points: Float[Array, "n features"],
        segment: Int[Array, " n"],
        num_segments: int,
        weights: Float[Array, " n"] | None = None,
    ) -> Any:
        """Sufficient statistics of each segment's points."""

    @abc.abstractmethod
    def combine(self, a: Any, b: Any) -> Any:
        """The statistics of two sets of points together."""

    @abc.abstractmethod
    def log_marginal(self, statistics: Any, centre: Any) -> Float[Array, "..."]:
        """The points' log probability, with their component integrated out."""

    @abc.abstractmethod
    def log_split_ratio(self, a: Any, b: Any, centre: Any) -> Float[Array, "..."]:
        """log_marginal(a) + log_marginal(b) - log_marginal(both), free of cancellation."""

    @abc.abstractmethod
    def draw(
        self, key: PRNGKeyArray, statistics: Any, occupied: Bool[Array, "states components"], centres: Any
    ) -> tuple[Any, Any]:
        """New centres and components, given the statistics and the old centres.

        Empty states and components get draws from the prior.
        """

    @abc.abstractmethod
    def log_density(self, component: Any, points: Float[Array, "n features"]) -> Float[Array, " n"]:
        """The log density of the points under one component."""

    @abc.abstractmethod
    def simulate(self, key: PRNGKeyArray, components: Any) -> Float[Array, "n features"]:
        """One point from each of n components."""

    @abc.abstractmethod
    def distance(
        self, a: Float[Array, "*batch features"], b: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch"]:
        """Any measure of how unlike two points are. It only guides starts and proposals."""

    @abc.abstractmethod
    def allocation_score(
        self, statistics: Any, centre: Any, points: Float[Array, "n features"], segment: Int[Array, " n"]
    ) -> Float[Array, " n"]:
        """A cheap approximation of each point's log predictive in its segment."""

    @abc.abstractmethod
    def starting_centre(self, statistics: Any) -> Any:
        """A centre for a state that holds these points, which may be none."""

    @abc.abstractmethod
    def log_centre_prior(self, centre: Any) -> Float[Array, "..."]:
        """The prior density of a state's centre."""

    @abc.abstractmethod
    def log_centre_fit(self, statistics: Any, centre: Any) -> Float[Array, "..."]:
        """`log_marginal` up to a term that does not depend on the centre."""

    @abc.abstractmethod
    def log_affinity(self, statistics: Any, other: Any) -> Float[Array, "..."]:
        """How plausible it is that two components share a centre."""

    @abc.abstractmethod
    def centre_proposal(self, statistics: Any, members: Bool[Array, "sets components"]) -> "CentreProposal":
        """A proposal for the centre of each set of components."""


class CentreProposal(eqx.Module):
    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def log_density(self, centres: Any) -> Float[Array, " sets"]: ...
