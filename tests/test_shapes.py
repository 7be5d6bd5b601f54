"""The import hook sees a wrong shape, and the package is under it."""

from typing import NamedTuple

import numpy as np
import pytest
from jaxtyping import Array, Float, Int

from gazezoo.models._base.linalg import outer
from support import shapes


@pytest.fixture
def mismatches(monkeypatch):
    monkeypatch.setattr(shapes, "mismatches", {})
    return shapes.mismatches


class Pair(NamedTuple):
    rows: Float[Array, "rows columns"]
    sums: Float[Array, " rows"]


@shapes.checked
def passed_on(table: Float[Array, "states+1 states"], labels, pair) -> tuple[Int[Array, " states"], Pair]:
    return labels, pair


RIGHT = {"table": np.ones((3, 2)), "labels": np.ones(2, int), "pair": Pair(np.ones((4, 5)), np.ones(4))}


@pytest.mark.parametrize(
    ("changes", "blamed"),
    [
        ({}, []),
        ({"pair": Pair(np.ones((7, 4, 5)), np.ones((7, 4)))}, []),
        ({"table": np.ones((2, 2))}, ["passed_on table"]),
        ({"labels": np.ones(3, int)}, ["passed_on return[0]"]),
        ({"labels": np.ones(2)}, ["passed_on return[0]"]),
        ({"pair": Pair(np.ones((4, 5)), np.ones(5))}, ["sums"]),
    ],
)
def test_what_does_not_fit_is_named(mismatches, changes, blamed):
    passed_on(**RIGHT | changes)
    assert [place.rpartition(".")[2] for place in mismatches] == blamed


def test_the_package_is_checked(mismatches):
    outer(np.ones(2), np.ones(3))
    assert "gazezoo.models._base.linalg.outer b" in mismatches
