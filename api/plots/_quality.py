"""Each participant's recording, beside the others'."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from gazezoo.models import InputError
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panels
from gazezoo.plots._colours import ALERT, GREY
from gazezoo.plots._text import name_person

_PANELS = {
    ("n_trials", "n_fixations"): ("Trials", "Fixations"),
    ("bad", "share_offscreen"): ("Lost or stuck positions (%)", "Off-screen positions (%)"),
    ("offset_x", "offset_y"): ("Offset from the others in x", "Offset in y"),
}


def quality(table: pl.DataFrame, *, ax: Panels = None) -> list[Axes]:
    """Each person's amount of data, bad positions and offset, from the `quality` of a fit or a study.

    A doubtful person is red and named. Without positions there is only the first panel.
    """
    if not isinstance(table, pl.DataFrame) or "caution" not in table:
        raise InputError("This figure shows fit.quality or study.quality, of data that have fixations.")
    if has_places := "offset_x" in table:
        table = table.with_columns(
            pl.col("share_offscreen") * 100, bad=100 * (pl.col("share_lost") + pl.col("share_stuck"))
        )
    axes = panels(ax, 3 if has_places else 1, (FULL_WIDTH / 3, 2.7))
    for one, (columns, titles) in zip(axes, _PANELS.items(), strict=False):
        own = table.drop_nulls(columns)
        colours = np.where(own["caution"].is_null(), GREY, ALERT).tolist()
        one.scatter(own[columns[0]], own[columns[1]], 16, colours, alpha=0.8, linewidths=0)
        for name, x, y in own.drop_nulls("caution").select("participant", *columns).head(12).rows():
            one.annotate(
                name_person(name, 12), (x, y), (4, 3), textcoords="offset points", size=FONT_SIZE, c=ALERT
            )
        if columns[0] != "offset_x":
            one.update_datalim([(0, 0), (10, 10)])
            one.autoscale_view()
        label(one, *titles)
    return finish(axes)
