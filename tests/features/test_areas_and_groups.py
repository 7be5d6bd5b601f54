"""Fixations become areas of interest, and trials get groups."""

import numpy as np
import polars as pl
import pytest

from gazezoo import GazezooWarning, InputError
from gazezoo.features import align
from gazezoo.features._study import encode, encoding_of, hold_out, tables_and_encoding, tables_of
from gazezoo.models import Sequences
from support.areas import AREAS, simulate

FIXATIONS, LABELS = simulate(0, people=2, length=10)
SHAPES = """area,stimulus,left,top,right,bottom,x,y
page,,0,0,100,100,,
button,a,10,10,20,20,,
twin,a,15,10,25,20,,
notch,b,,,,,0,0
notch,b,,,,,60,0
notch,b,,,,,30,30
notch,b,,,,,60,60
notch,b,,,,,0,60
"""


def located(data):
    return [encoding_of(data).areas[int(number)] for number in data.gaze[:, 0]]


def looks(*rows):
    table = pl.DataFrame(rows, ["stimulus", "x", "y", "expected"], orient="row")
    return table.with_columns(participant=pl.lit("p"), duration_ms=200)


def test_edges_are_inside_the_smaller_area_wins_and_the_rest_is_outside(tmp_path):
    (tmp_path / "areas.csv").write_text(SHAPES)
    fixations = looks(
        *[("a", x, y, "page") for x, y in [(0, 0), (100, 100), (0, 50), (50, 0), (100, 50), (50, 100)]],
        ("a", 12, 12, "button"),
        ("a", 17, 12, "button"),  # Of two as large, the first.
        ("a", 22, 20, "twin"),
        ("a", 100.01, 50, "outside"),
        ("b", 12, 12, "notch"),
        ("b", 45, 15, "notch"),
        ("b", 45, 45, "notch"),
        ("b", 50, 30, "page"),
        ("c", 12, 12, "page"),
    )
    data = align(fixations, aois=tmp_path / "areas.csv")
    assert located(data) == fixations["expected"].to_list()
    assert tables_of(data).num_outside == 1


def test_new_data_keep_the_numbers_of_the_areas_wherever_those_now_lie():
    data = align(FIXATIONS, aois=AREAS)
    assert located(data) == FIXATIONS["true_area"].to_list()
    moved = AREAS.reverse().with_columns(pl.col("top") + 500)
    for new in (
        align(FIXATIONS, like=data),
        align(FIXATIONS.with_columns(pl.col("y") + 500), like=data, aois=moved),
    ):
        np.testing.assert_array_equal(new.gaze, data.gaze)
    with pytest.raises(InputError, match="no area named 'eyes!'"):
        align(FIXATIONS, like=data, aois=AREAS.with_columns(pl.col("area") + "!"))
    with pytest.warns(GazezooWarning, match="80 of 80 fixations lie outside"):
        align(FIXATIONS, aois=moved)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("area,x,y,width,height\na,0,0,5,5", "left, top, right and bottom"),
        ("left,top,right,bottom\n0,0,5,5", "needs the column area"),
        ("area,left,top,right,bottom\n", "lists no areas"),
        ("area,left,top,right,bottom\na,0,0,5,5\nb,0,9,5,5", "line 3.*y points down"),
        ("area,left,top,right,bottom\na,0,0,,5", "line 2.*'right' has no finite number"),
        ("area,left,top,right,bottom\na,0,0,5,5\nb,0,0,wide,5", "wide"),
        ("area,left,top,right,bottom\n,0,0,5,5", "is blank"),
        ("area,left,top,right,bottom\nOutside,0,0,5,5", "another name"),
        ("area,x,y\na,0,0\na,5,5", "encloses nothing"),
        ("area,stimulus,left,top,right,bottom\na,other,0,0,5,5", "no areas for the stimulus 's'"),
    ],
)
def test_a_fault_in_the_areas_is_named(tmp_path, text, message):
    (tmp_path / "areas.csv").write_text(text + "\n")
    with pytest.raises(InputError, match=message):
        align(looks(("s", 1, 1, "")), aois=tmp_path / "areas.csv")


def test_groups_come_from_labels_a_column_or_the_participant():
    by_label = align(FIXATIONS, group_by="label", labels=LABELS.reverse())
    by_column = align(FIXATIONS.join(LABELS, on="participant", maintain_order="left"), group_by="label")
    assert by_label.group.tolist() == by_column.group.tolist() == [0] * 4 + [1] * 4
    assert align(FIXATIONS, like=by_label, labels=LABELS[2:]).group.tolist() == [-1] * 4 + [1] * 4
    assert align(FIXATIONS, like=by_label).group.tolist() == [-1] * 8

    people = align(FIXATIONS, group_by="participant")
    renamed = FIXATIONS.with_columns(pl.col("participant").replace("p00", "new"))
    assert align(renamed, like=people).group.tolist() == [-1, -1, 1, 1, 2, 2, 3, 3]
    train, test, _ = hold_out(people, 0.25, "participant", 0)
    assert (train.group.tolist(), test.group.tolist()) == ([0, 0, 1, 1, 2, 2], [-1, -1])


def test_bare_arrays_keep_their_groups_through_tables():
    data = Sequences.from_arrays(np.zeros((4, 3, 1)), group=[10, 2, 0, 2])
    assert encode(*tables_and_encoding(data)).group.tolist() == [10, 2, 0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "skill", "labels": LABELS}, "labels have no column 'skill'"),
        ({"group_by": "label"}, "--labels"),
        ({"group_by": "label", "labels": LABELS[1:]}, "2 trials, of participant p00"),
        ({"group_by": "label", "labels": LABELS.with_columns(label=pl.lit("a"))}, "no groups"),
        ({"group_by": "true_state"}, "more than one 'true_state'"),
        ({"labels": LABELS}, "no effect"),
        ({"aois": AREAS, "features": ["x"]}, "not both"),
    ],
)
def test_a_fault_in_the_request_is_named(options, message):
    with pytest.raises(InputError, match=message):
        align(FIXATIONS, **options)
