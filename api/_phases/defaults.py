"""The sampler and the settings that suit areas of interest and groups, where the user names none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gazezoo.features._study import describe
from gazezoo.models import Family, Sequences
from gazezoo.models._errors import InputError
from gazezoo.models._phase.family_settings import _MOST_CATEGORIES, describe_family

_OF_MIXTURES = "sms", "split-merge"


def suit(
    data: Sequences, sampler: str | None, preset: str, given: Mapping[str, Any] | None
) -> tuple[str, dict[str, Any]]:
    """The sampler's name, and the model's settings. Whatever was given stands."""
    settings, areas = dict(given or {}), describe(data)[0].areas
    if isinstance(family := settings.get("emissions"), Family):
        # One of ours becomes plain settings, which can be stored. Any given beside it are refused later.
        plain = describe_family(family)
        if not (plain.keys() - {"emissions"}) & settings.keys():
            settings |= {"emissions": "gaussian"} | plain
    if areas is not None and settings.setdefault("emissions", "categorical") in ("gaussian", "diagonal"):
        raise InputError(f"Areas of interest need categorical emissions, not {settings['emissions']}.")

    suited: dict[str, Any] = {}
    if settings.get("emissions") == "categorical":
        # A category may occur in held-out trials alone, or in none.
        largest = int(np.max(np.asarray(data.gaze), initial=0))
        size = largest + 1 if areas is None else len(areas.names)
        suited["num_categories"] = size if size <= _MOST_CATEGORIES else None
        if areas is not None and settings.get("num_categories", size) != size:
            raise InputError(f"With outside there are {size} areas, so leave out num_categories.")
        if sampler in ("beam", "blocked"):
            suited["component_concentration"] = None
        # With no move that joins states, only a bias to stay keeps a state from splitting by area.
        if preset == "default" and (suited | settings).get("component_concentration", 1) is None:
            suited |= {"transition_concentration": 1.0, "state_stickiness": 10.0}
    if data.num_groups > 1 and preset == "default":
        # With less, a transition that one person never made is all but ruled out for them.
        suited["transition_concentration"] = 1.0
    settings = suited | settings

    is_single = settings.get("component_concentration", 1) is None and data.num_features
    if is_single and sampler in _OF_MIXTURES:
        raise InputError(
            f"The {sampler} sampler splits and merges components, and this model has one in each state. "
            "Use the beam or blocked sampler, or give a component_concentration."
        )
    return sampler or ("beam" if is_single else "sms"), settings
