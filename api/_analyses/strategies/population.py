"""Models of how people's transitions vary: around one set of rows, around several, or along a continuum.

Each is a mixture over nodes. A node's rows are a softmax of the common logits plus its coordinates times some
directions. A person's rows are Dirichlet around their node's, so their counts are Dirichlet-multinomial.
Groups have a node each and free weights. A continuum has a fixed grid of nodes with normal weights.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import optimize, sparse, special

Counts = Int[np.ndarray, "people rows states"]
"""Each layout in turn has a row for a trial's start and one for each state. An unseen layout has zeros."""
Cells = Bool[np.ndarray, "rows states"] | bool
"""Which cells exist. The others pad a layout that has fewer states than another."""
Coordinates = Float[np.ndarray, "nodes axes"]
# The prior's deviations: of the common logits, a direction's, the log concentration and a line's skew.
_COMMON, _DIRECTION, _CONCENTRATION, _SKEW = 3.0, 0.7, 2.0, 0.3
_TYPICAL_CONCENTRATION, _MOST_SKEW, _STARTS, NEVER = 20.0, 0.6, 3, 1e-30
_LINE = np.linspace(-3, 3, 41)[:, None]
_PLANE = np.array([xy for xy in np.indices((15, 15)).reshape(2, -1).T * 0.4 - 2.8 if xy @ xy < 9])


class Tallied:
    """People share most of their counts, so each different count of a cell is evaluated once."""

    def __init__(self, counts: Counts) -> None:
        flat, self.totals = counts.reshape(len(counts), -1), counts.sum(-1)
        person, cell = np.nonzero(flat)
        (self.cell, self.count), pair = np.unique([cell, flat[person, cell]], axis=1, return_inverse=True)
        ones, size = np.ones(len(person)), len(self.cell)
        self.has = sparse.csr_array((ones, (person, pair)), (len(flat), size))
        self.in_cell = sparse.csr_array((ones[:size], (self.cell, np.arange(size))), (flat.shape[1], size))

    def log_likelihood(
        self, rows: Float[np.ndarray, "nodes rows states"], concentration: float
    ) -> Float[np.ndarray, "people nodes"]:
        alpha = concentration * rows.reshape(len(rows), -1).T
        cells = special.gammaln(alpha[self.cell] + self.count[:, None]) - special.gammaln(alpha)[self.cell]
        totals = special.gammaln(concentration + self.totals) - special.gammaln(concentration)
        return np.asarray(self.has @ cells - totals.sum(1, keepdims=True))


class Population(NamedTuple):
    """The names here are the stored format."""

    coordinates: Coordinates
    log_weights: Float[np.ndarray, " nodes"]
    rows: Float[np.ndarray, "nodes rows states"]
    concentration: float

    def log_joint(self, counts: Counts) -> Float[np.ndarray, "people nodes"]:
        return np.asarray(Tallied(counts).log_likelihood(self.rows, self.concentration) + self.log_weights)

    def log_likelihood(self, counts: Counts) -> Float[np.ndarray, " people"]:
        return np.asarray(special.logsumexp(self.log_joint(counts), 1))

    def membership(self, counts: Counts) -> Float[np.ndarray, "people nodes"]:
        return np.asarray(special.softmax(self.log_joint(counts), 1))


class Posterior:
    """Its vector holds the log concentration, the extras, the common logits and the directions.

    The extras are the groups' log weights, or for each axis of a continuum, its skew.
    """

    def __init__(self, counts: Counts, grid: Coordinates, are_groups: bool, exists: Cells = True) -> None:
        self._tallied, self._grid, self._are_groups = Tallied(counts), grid, are_groups
        self._shape, self._axes, self._exists = counts.shape[1:], grid.shape[1], exists
        cells = int(np.prod(self._shape))
        deviations = [_CONCENTRATION, 1.5 if are_groups else _SKEW, _COMMON, _DIRECTION]
        self.precision = np.repeat(deviations, [1, self._axes, cells, self._axes * cells]) ** -2.0

    def _skewed(self, skew: Float[np.ndarray, " axes"]) -> tuple[Coordinates, Coordinates]:
        """The grid, bent and then standardised, and its derivative by the skew."""
        grid, weights = self._grid, special.softmax(-(self._grid**2).sum(1) / 2)
        bent, slope = grid * special.exprel(skew * grid), grid**2 * special.hyp1f1(2, 3, skew * grid) / 2
        size = np.sqrt(weights @ (bent - weights @ bent) ** 2)
        places, slope = (bent - weights @ bent) / size, (slope - weights @ slope) / size
        return places, slope - places * (weights @ (places * slope))

    def population(self, vector: Float[np.ndarray, " parameters"]) -> Population:
        extras, logits = vector[1 : 1 + self._axes], vector[1 + self._axes :].reshape(1 + self._axes, -1)
        places = self._grid if self._are_groups else self._skewed(extras)[0]
        of_nodes = (logits[0] + places @ logits[1:]).reshape(-1, *self._shape)
        rows = special.softmax(np.where(self._exists, of_nodes, -np.inf), -1)
        weights = special.log_softmax(extras if self._are_groups else -(self._grid**2).sum(1) / 2)
        concentration = float(_TYPICAL_CONCENTRATION * np.exp(vector[0]))
        return Population(places, weights, rows.clip(min=NEVER), concentration)

    def loss(
        self, vector: Float[np.ndarray, " parameters"]
    ) -> tuple[float, Float[np.ndarray, " parameters"]]:
        """The negative log posterior, and its gradient."""
        data, (places, weights, rows, concentration) = self._tallied, self.population(vector)
        joint = data.log_likelihood(rows, concentration) + weights
        each = special.logsumexp(joint, 1, keepdims=True)
        member, alpha = np.exp(joint - each), concentration * rows.reshape(len(rows), -1).T
        rise = special.digamma(alpha[data.cell] + data.count[:, None]) - special.digamma(alpha)[data.cell]
        by_log = (alpha * (data.in_cell @ (rise * (data.has.T @ member)))).T.reshape(rows.shape)
        by_logit = (by_log - rows * by_log.sum(-1, keepdims=True)).reshape(len(rows), -1)
        fall = special.digamma(concentration + data.totals) - special.digamma(concentration)
        if self._are_groups:
            extras = (member - np.exp(weights)).sum(0)
        else:
            directions = vector[-self._axes * len(alpha) :].reshape(self._axes, -1)
            extras = (self._skewed(vector[1 : 1 + self._axes])[1] * (by_logit @ directions.T)).sum(0)
        by_concentration = by_log.sum() - concentration * fall.sum()
        parts = [by_concentration], extras, by_logit.sum(0), (places.T @ by_logit).ravel()
        return self.precision @ vector**2 / 2 - each.sum(), self.precision * vector - np.concatenate(parts)

    def mode(self, counts: Counts, start: Float[np.ndarray, "people axes"]) -> tuple[float, Population]:
        """From a guess at each person's coordinates. The search is scaled by how well each logit is known."""
        logits, sureness = _rough_logits(counts)
        common = (sureness * logits).sum(0) / sureness.sum(0)
        directions = start.T @ (sureness * (logits - common)) / ((start**2).T @ sureness + _DIRECTION**-2)
        first = np.concatenate([np.zeros(1 + self._axes), common, directions.ravel()])
        known = np.full(1 + self._axes, len(counts)), sureness.sum(0), ((start**2).T @ sureness).ravel()
        scale = (np.concatenate(known) + self.precision) ** -0.5

        def scaled(vector: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(scale * vector)
            return value, scale * gradient

        most = np.full(len(first), 20.0)
        most[1 : 1 + self._axes] = 20 if self._are_groups else _MOST_SKEW
        limits = optimize.Bounds(-most / scale, most / scale)
        options = {"ftol": 1e-3 / max(counts.sum(), 1), "maxiter": 200}
        best = optimize.minimize(
            scaled, first / scale, jac=True, method="L-BFGS-B", bounds=limits, options=options
        )
        return float(best.fun), self.population(scale * best.x)


def _rough_logits(
    counts: Counts,
) -> tuple[Float[np.ndarray, "people cells"], Float[np.ndarray, "people cells"]]:
    """Each person's, drawn towards everyone's, and roughly their precision."""
    totals, pooled = counts.sum(-1, keepdims=True), counts.sum(0) + 0.5
    pooled /= pooled.sum(-1, keepdims=True)
    logs = np.log((counts + 5 * pooled) / (totals + 5)) - np.log(pooled).mean(-1, keepdims=True)
    sureness = pooled * totals * _TYPICAL_CONCENTRATION / (totals + _TYPICAL_CONCENTRATION) + 1e-6
    return logs.reshape(len(counts), -1), sureness.reshape(len(counts), -1)


def _components(counts: Counts, number: int) -> Float[np.ndarray, "people _number"]:
    logits, sureness = _rough_logits(counts)
    scaled = np.sqrt(sureness) * (logits - (sureness * logits).sum(0) / sureness.sum(0))
    scores, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(scores[:, :number] * sizes[:number])


def fit_groups(rng: np.random.Generator, counts: Counts, number: int, exists: Cells = True) -> Population:
    """The best of a few starts, by k-means on ever more of the people's principal components."""
    from sklearn.cluster import KMeans  # Every fit imports this module, and few need scikit-learn.

    posterior, starts = Posterior(counts, np.eye(number), True, exists), {}
    for extra in range(_STARTS if number > 1 else 1):
        points = _components(counts, max(1, number - 1) + extra)
        points = points + 1e-6 * rng.normal(size=points.shape)
        cluster = KMeans(number, n_init=3, random_state=rng.integers(2**31)).fit_predict(points)
        starts[tuple(np.unique(cluster, return_index=True)[1][cluster])] = np.eye(number)[cluster]
    return min((posterior.mode(counts, start) for start in starts.values()), key=lambda found: found[0])[1]


def fit_continuum(counts: Counts, dimensions: int, exists: Cells = True) -> Population:
    start = _components(counts, dimensions)
    posterior = Posterior(counts, (_LINE, _PLANE)[dimensions - 1], False, exists)
    return posterior.mode(counts, start / (start.std(0) + 1e-9))[1]
