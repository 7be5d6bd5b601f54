"""How a fit depends on the number of topics that it starts from."""

import polars as pl
from matplotlib.axes import Axes

from gazezoo.models import InputError
from gazezoo.plots._canvas import FULL_WIDTH, Panels, finish, label, panels, plain_numbers
from gazezoo.plots._colours import INK

_MEASURES = {
    "n_topics": "Topics found",
    "phase_agreement": "Agreement on phases",
    "heldout_log_likelihood_per_step": "Held-out log-likelihood a step",
}


def topic_sensitivity(table: pl.DataFrame, *, ax: Panels = None) -> list[Axes]:
    """The result of `gazezoo.topic_sensitivity`: a panel each for topics, phases and any held-out score."""
    if not isinstance(table, pl.DataFrame) or not {"starting_topics", *_MEASURES} <= set(table.columns):
        raise InputError("This figure shows the table that gazezoo.topic_sensitivity(fit) returns.")
    columns = [name for name in _MEASURES if name in list(_MEASURES)[:2] or table[name].count()]
    axes, starts = panels(ax, len(columns), (FULL_WIDTH / 3, 2.5)), table["starting_topics"].to_list()
    for one, name in zip(axes, columns, strict=True):
        one.plot(starts, table[name].to_numpy(), "o-", color=INK, linewidth=1, markersize=5, clip_on=False)
        one.set_xticks(starts)
        plain_numbers(one.yaxis)
        label(one, "Topics at the start", _MEASURES[name])
    axes[0].set_ylim(bottom=0)
    axes[0].locator_params("y", integer=True)
    axes[1].set_ylim(min(0, *table["phase_agreement"]), 1)
    return finish(axes)
