"""Run the examples of these pages of the zoo, and draw each page's figure from its fit."""

import re
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from gazezoo import plots
from gazezoo.plots._colours import state_colour


def draw(fit, ax):
    if fit.model.num_phases > 1:
        return plots.timelines(fit, ax=ax)
    if "words" in fit.model.streams:
        return plots.topic_words(fit, ax=ax)
    points, state = np.asarray(fit.data.gaze), fit.steps["state"].to_numpy()
    x, names = points[:, 0] if points.shape[1] > 1 else np.arange(len(points)), ("Step", "Value")
    if is_regression := fit.data.has("contrast"):
        x, names = np.asarray(fit.data.column("contrast"))[:, 0], ("Contrast", "Choice")
    for number in np.unique(state):
        own, colour = state == number, state_colour(number)
        ax.scatter(x[own], points[own, -1], 8, colour, label=f"State {number}")
        if is_regression:
            slope, level = fit.estimates.filter(state=number)["estimate"][:2]
            ax.plot(np.sort(x), expit(level + slope * np.sort(x)), color=colour)
    names = ("Feature 1", "Feature 2") if points.shape[1] > 1 else names
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.spines[["top", "right"]].set_visible(False)
    return ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]):
        names, figure = {}, Figure((7, 2.6), layout="constrained")
        exec(re.search(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))[1], names)
        draw(names["fit"], figure.subplots())
        figure.savefig(page.parents[1] / "figures" / f"zoo-{page.stem}.png", dpi=110)
