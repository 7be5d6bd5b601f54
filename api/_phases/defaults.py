"""The sampler and the model's settings that go together, where the user names only one of them."""

from collections.abc import Mapping
from typing import Any

from gazezoo.models import Family, Sequences
from gazezoo.models import InputError
from gazezoo.models.toolkit.families import describe_family
from gazezoo.models._phase.settings import suited_to

_OF_MIXTURES = "sms", "split-merge"


def sampler_and_settings(
    data: Sequences, sampler: str | None, preset: str, given: Mapping[str, Any] | None
) -> tuple[str, dict[str, Any]]:
    """The sampler's name, and the model's settings. Whatever was given stands."""
    settings = dict(given or {})
    if isinstance(family := settings.get("emissions"), Family):
        # One of ours becomes plain settings, which can be stored. Any given beside it are refused later.
        plain = describe_family(family)
        if not (plain.keys() - {"emissions"}) & settings.keys():
            settings |= {"emissions": "gaussian"} | plain
    if settings.get("num_states") is not None:
        sampler = sampler or "beam"
    if sampler in ("beam", "blocked") and suited_to(data, preset, settings).get("emissions") == "categorical":
        settings = {"component_concentration": None} | settings
    settings = suited_to(data, preset, settings)

    is_single = settings.get("component_concentration", 1) is None and data.num_features
    if is_single and sampler in _OF_MIXTURES:
        raise InputError(
            f"The {sampler} sampler splits and merges components, and this model has one in each state. "
            "Use the beam or blocked sampler, or give a component_concentration."
        )
    return sampler or ("beam" if is_single else "sms"), settings
