"""Tests that a sampler leaves its posterior as it should.

The Hypothesis strategies are in `gazezoo.inference.testing.strategies`, which needs that library.
"""

from gazezoo.inference.testing._family import family_test
from gazezoo.inference.testing._layout import tiny_layout
from gazezoo.inference.testing._tests import calibration_test, geweke_test, invariance_test
from gazezoo.inference.testing._verdict import Verdict

__all__ = ["Verdict", "calibration_test", "family_test", "geweke_test", "invariance_test", "tiny_layout"]
