"""The two arrays that every classifier and measure takes."""

import numpy as np
from jaxtyping import Float, Int

Codes = Int[np.ndarray, " rows"]
"""A number from 0 for each row: its class, its fold, or the unit that it is held out with."""
Scores = Float[np.ndarray, "rows classes"]
"""Each row's probability of each class, or any other score that is larger for a likelier one."""
