"""The settings of a phase study that follow from its whole data and from its sampler."""

from collections.abc import Mapping
from typing import Any

from gazezoo.models import Family, Sequences
from gazezoo.models.toolkit.families import describe_family, suited_family


def suited_settings(data: Sequences, sampler: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's settings. Whatever was given stands."""
    settings = dict(given)
    if isinstance(family := settings.get("emissions"), Family):
        # One of ours becomes plain settings, which can be stored. Any given beside it are refused later.
        plain = describe_family(family)
        if not (plain.keys() - {"emissions"}) & settings.keys():
            settings |= {"emissions": "gaussian"} | plain
    settings = suited_family(data.channel("gaze"), settings)
    # Without splits and switches, a mixture of categories would not find its states.
    lacks_moves = sampler in ("beam", "blocked") or settings.get("num_states") is not None
    if lacks_moves and settings.get("emissions") == "categorical":
        return {"component_concentration": None} | settings
    return settings
