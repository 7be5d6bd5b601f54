"""Each trial's plain measures: its fixations and saccades, and its looks at each area or learned region."""

import numpy as np
from jaxtyping import Float

from gazezoo._fit.draws import tally
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import drawn, how_many, trial_of_steps
from gazezoo._fit.tables import ratio
from gazezoo._people.names import Measure
from gazezoo._phases.regions import has_regions
from gazezoo._phases.timing import step_timing
from gazezoo.features._row_sources import means_by

Columns = dict[Measure, Float[np.ndarray, " trials"]]


def _of_places(fit: FitResult) -> Columns:
    """An area has no measures on a stimulus that lacks it, and no first fixation if it was not looked at."""
    tables, timing, rows = fit._tables, step_timing(fit), np.flatnonzero(fit._tables.has_gaze)
    if (areas := tables.areas) is not None:
        names, draws = list(areas.names[:-1]), [tables.gaze[rows, 0].astype(int)]
    else:
        names = [f"region_{at + 1}" for at in range(how_many(fit, "state"))]
        draws = [own[rows] - 1 for own in drawn(fit, "state")]
    trial, shape = trial_of_steps(fit)[rows], (len(fit.trials), len(names) + 1)
    durations = tables.steps["duration_ms"].to_numpy()[rows] if "duration_ms" in tables.steps else None
    start, totals = timing.start[rows] * (1000 if timing.in_seconds else 1), np.zeros((4, *shape))
    for place in draws:
        cell = trial * shape[1] + place
        seen, first = np.unique(cell, return_index=True)
        totals[0] += tally(shape, trial, place, weights=durations)
        totals[1] += tally(shape, trial, place, weights=np.diff(cell, prepend=-1) != 0)
        totals.reshape(4, -1)[2:, seen] += start[first], np.ones(len(seen))
    each = {
        "dwell_steps" if durations is None else "dwell_ms": totals[0] / len(draws),
        "first_ms" if timing.in_seconds else "first_steps": ratio(totals[2], totals[3]),
        "visits": totals[1] / len(draws),
    }
    found, has_gaze = Columns(), np.bincount(trial, minlength=shape[0]) > 0
    for at, name in enumerate(names):
        on = areas.shapes.filter(area=name)["stimulus"].to_list() if areas and not areas.column else [None]
        is_shown = has_gaze & (None in on or fit.trials["stimulus"].is_in(on).fill_null(False).to_numpy())
        found |= {Measure(k, area=name): np.where(is_shown, x[:, at], np.nan) for k, x in each.items()}
    return found


def fixation_measures(fit: FitResult) -> Columns:
    """Return those that the fit's fixations allow. Data that came as arrays have none."""
    tables, trial, size = fit._tables, trial_of_steps(fit), len(fit.trials)
    if "fixation_row" not in (steps := tables.steps) or not steps["fixation_row"].count():
        return {}
    count = np.bincount(trial, steps["fixation_row"].is_not_null().to_numpy(), size)
    events = {"duration_ms": steps["duration_ms"].to_numpy()} if "duration_ms" in steps else {}
    if "saccade_x" in steps:
        events["amplitude"] = np.hypot(*steps.select("saccade_x", "saccade_y").to_numpy().T)
    found = {Measure("n_fixations"): np.where(count > 0, count, np.nan)}
    found |= {Measure(name): means_by(trial, x[:, None], size)[:, 0] for name, x in events.items()}
    return found | (_of_places(fit) if tables.areas or has_regions(fit) else {})
