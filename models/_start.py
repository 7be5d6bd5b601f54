"""How a user asks for a chain's first labels."""

from dataclasses import dataclass

from gazezoo.models.toolkit.checks import require_choice, require_count


@dataclass(frozen=True, kw_only=True)
class Start:
    """How the labels are set before the first sweep. Every stream of a kind follows the same settings.

    Attributes:
        states: How many states there are at first. For a `DPMixture`, how many clusters.
        components: How many components each has, assigned at random. A model without mixtures has 1.
        topics: How many topics there are. A kernel that splits topics and is given no `Start` at all
            begins from 12, and for `HDPTopics` by "sequences".
        states_by: "kmeans" or "random".
        phases_by: "stretches" cuts each sequence into equal parts, one for each phase in order.
            For phases that recur, "clusters" groups runs of steps by their words and state
            transitions, and "random" gives each run a random phase.
        run_length: The steps in such a run. Keep it well below the length of a phase.
        topics_by: "random" gives each phrase a random topic. "sequences" clusters whole sequences by their
            words, and gives each cluster a topic.
    """

    states: int = 10
    components: int = 1
    topics: int = 28
    states_by: str = "kmeans"
    phases_by: str = "stretches"
    run_length: int = 10
    topics_by: str = "random"

    def __post_init__(self) -> None:
        for name in ("states", "components", "topics", "run_length"):
            require_count(f"The start's {name}", getattr(self, name))
        require_choice("states_by", self.states_by, ("kmeans", "random"))
        require_choice("phases_by", self.phases_by, ("stretches", "clusters", "random"))
        require_choice("topics_by", self.topics_by, ("random", "sequences"))
