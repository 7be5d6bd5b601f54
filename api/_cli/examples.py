"""Simulated studies for the tutorials, as the files that a lab would have: each one's content by name."""

import io

import numpy as np
import polars as pl
from PIL import Image, ImageDraw

from gazezoo._analyses.gaze_lead.simulated import simulate_naming
from gazezoo._expertise.simulate import simulate_expertise
from gazezoo._phases.simulated import simulate_study

_FACE = {"left eye": (140, 200), "right eye": (260, 200), "nose": (200, 285), "mouth": (200, 375)}
# From the start of a trial and then from each part of the face: one habit stays with the eyes, and the other
# returns to the nose.
_HABITS = np.array(
    [
        [[5, 2, 2, 1], [1, 7, 1, 1], [6, 1, 1, 2], [4, 4, 1, 1], [4, 4, 1, 1]],
        [[1, 1, 7, 1], [1, 2, 6, 1], [2, 1, 6, 1], [2, 2, 3, 3], [1, 1, 7, 1]],
    ]
)


def _eyelink(fixations: pl.DataFrame) -> str:
    lines = ["** CONVERTED FROM simulated.edf", "MSG\t0 DISPLAY_COORDS 0 0 1919 1079"]
    for trial in fixations.partition_by("trial", maintain_order=True):
        start = trial["offset_ms"][0]
        lines += [f"MSG\t{start} TRIALID {trial['trial'][0]}", f"START\t{start} \tRIGHT\tEVENTS"]
        lines += [
            "EVENTS\tGAZE\tRIGHT\tRATE\t1000.00",
            f"MSG\t{start} !V IMGLOAD FILL {trial['stimulus'][0]}.png",
        ]
        for onset, duration, x, y in trial.select("onset_ms", "duration_ms", "x", "y").iter_rows():
            first, last = start + round(onset), start + round(onset + duration)
            lines.append(f"EFIX R   {first}\t{last}\t{last - first + 1}\t{x:.1f}\t{y:.1f}\t900")
        lines.append(f"END\t{last + 1} \tEVENTS\tRES\t35.00\t35.00")
    return "\n".join([*lines, ""])


def _textgrid(words: pl.DataFrame) -> str:
    """Praat's short form. A word lasts until the next begins."""
    onsets = (words["onset_ms"] / 1000).to_list()
    ends = [*onsets[1:], onsets[-1] + 0.3]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, ends[-1], "<exists>", 1]
    lines += ['"IntervalTier"', '"words"', 0, ends[-1], len(words)]
    for onset, end, word in zip(onsets, ends, words["word"], strict=True):
        lines += [f"{onset:.4f}", f"{end:.4f}", f'"{word}"']
    return "\n".join(map(str, [*lines, ""]))


def _as_csv(**tables: pl.DataFrame) -> dict[str, bytes]:
    return {f"{name}.csv": table.write_csv().encode() for name, table in tables.items()}


def think_aloud() -> dict[str, bytes]:
    """Return an EyeLink export for each participant, a Praat transcript for each trial, and their clocks.

    The folder `scene` has a second task, in which the same people name what they look at.
    """
    fixations, words = simulate_study(seed=0)
    # Gaze bounces off the edges of the screen.
    bounced = (size - (pl.col(axis) % (2 * size) - size).abs() for axis, size in (("x", 1919), ("y", 1079)))
    fixations = fixations.with_columns(
        **dict(zip("xy", bounced, strict=True)), offset_ms=60_000 * pl.col("trial").cast(int)
    )
    files = _as_csv(clocks=fixations.select("participant", "trial", "offset_ms").unique(maintain_order=True))
    for (person,), own in fixations.partition_by("participant", as_dict=True).items():
        files[f"gaze/{person}.asc"] = _eyelink(own).encode()
    for (person, trial), own in words.partition_by("participant", "trial", as_dict=True).items():
        files[f"speech/{person}_{trial}.TextGrid"] = _textgrid(own).encode()
    return files | {f"scene/{name}": table for name, table in _as_csv(**simulate_naming(seed=0)).items()}


def experts() -> dict[str, bytes]:
    fixations, labels = simulate_expertise(21, 21)
    newcomers = simulate_expertise(2, 2, seed=1)[0].with_columns(
        pl.col("participant").str.replace("p", "new")
    )
    return _as_csv(fixations=fixations, people=labels, newcomers=newcomers)


def charts(people: int = 24, stimuli: int = 16, length: int = 24) -> dict[str, bytes]:
    """Return a two-by-two study of charts. Only novices read the legend more when the chart is cluttered.

    One person's tracker lost half their fixations, and another's was badly calibrated.
    """
    rng, shape = np.random.default_rng(0), (people, stimuli, length)
    who, chart, step = np.indices(shape).reshape(3, -1)
    novice, cluttered = who % 2, chart % 2
    liking = rng.normal(0, 0.3, people)[who] + rng.normal(0, 0.3, stimuli)[chart] + 1.2 * novice * cluttered
    on_legend = rng.logistic(liking - 1.2)[::3].repeat(3) > 0  # A look lasts for three fixations.
    x = rng.normal(np.where(on_legend, 1600, 700), np.where(on_legend, 60, 180))
    duration = rng.lognormal(5.4 + 0.15 * novice + rng.normal(0, 0.06, people)[who], 0.3)
    x, y = np.array([x, rng.normal(450, 110, who.size) + 400 * (who == 11)]) * ((who != 6) | (step % 2 == 0))
    onset = (duration + 30).reshape(shape).cumsum(2).ravel() - duration
    table = pl.DataFrame({"who": who, "trial": chart + 1, "onset_ms": onset, "duration_ms": duration})
    table = table.with_columns(stimulus=pl.format("chart{}", "trial"), offset_ms=20_000 * chart, x=x, y=y)
    files = {
        f"gaze/p{at:02}.asc": _eyelink(own).encode() for at, own in enumerate(table.partition_by("who"), 1)
    }
    labels = {"participant": [f"p{at + 1:02}" for at in who], "trial": chart + 1}
    labels |= {
        "group": np.where(novice, "novice", "expert"),
        "chart": np.where(cluttered, "cluttered", "plain"),
    }
    files["areas.csv"] = b"area,left,top,right,bottom\nplot,0,0,1399,1079\nlegend,1400,0,1919,1079\n"
    return files | _as_csv(trials=pl.DataFrame(labels).unique(maintain_order=True))


def faces(people: int = 30, trials: int = 15, length: int = 7) -> dict[str, bytes]:
    """Return a study in which each person follows one of two habits, and the first habit scores better."""
    rng, places, rows = np.random.default_rng(0), np.array(list(_FACE.values())), []
    habit, names = rng.permutation(people) % 2, [f"p{number + 1:02}" for number in range(people)]
    for name, own in zip(names, rng.gamma(4 * _HABITS[habit]), strict=True):
        for trial in range(1, trials + 1):
            part = -1
            for _ in range(length):
                part = rng.choice(len(places), p=own[part + 1] / own[part + 1].sum())
                rows.append((name, trial, "face", *rng.normal(places[part], (19, 14)).round(1)))
    columns = ["participant", "trial", "stimulus", "x", "y"]
    score, age = rng.normal(78 - 10 * habit, 5).round(), rng.integers(19, 65, people)
    labels = pl.DataFrame({"participant": names, "score": score, "age": age})
    files = _as_csv(fixations=pl.DataFrame(rows, columns, orient="row"), people=labels)

    pen = ImageDraw.Draw(image := Image.new("L", (400, 500), 255))
    pen.ellipse((55, 45, 345, 465), 235, 60, 3)
    for x, y in places[:2].tolist():
        pen.ellipse((x - 30, y - 14, x + 30, y + 14), 255, 60, 3)
    pen.line([(200, 235), (182, 300), (218, 300)], 60, 3)
    pen.arc((145, 330, 255, 390), 20, 160, 60, 3)
    image.save(picture := io.BytesIO(), "PNG")
    return files | {"images/face.png": picture.getvalue()}
