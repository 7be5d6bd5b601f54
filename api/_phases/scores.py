"""Held-out scores of the draws, against plain models on the same split and against shuffled trials.

A shuffled trial keeps its stimulus, its words and its fixations, so only their order can show in the gain.
"""

import warnings
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from gazezoo._fit.draws import tally
from gazezoo._fit.kinds import gaze_family, uses_stimulus
from gazezoo._fit.result import FitResult
from gazezoo._fit.scores import mean_and_interval, of_draws, pool
from gazezoo._fit.tables import row_shares
from gazezoo.features._study import with_fields, word_steps
from gazezoo.inference import Draw
from gazezoo.models import Categorical, DiagonalGaussian, Family, Gaussian, SequenceModel, Sequences

SHUFFLES = 5
_PATIENCE = 5
_MOST_GAUSSIANS = 40


def steps_with_data(data: Sequences) -> Int[np.ndarray, " sequences"]:
    steps = np.unique(np.concatenate([one.step for one in data.channels.values()]))
    return np.bincount(np.asarray(data.timeline.sequence)[steps], minlength=data.num_sequences)


def shuffled(data: Sequences, rng: np.random.Generator) -> Sequences:
    """Each sequence's steps in a random order. A step keeps its gaze and its words."""
    place = np.lexsort((rng.random(data.num_steps), np.asarray(data.timeline.sequence))).argsort()
    channels = {}
    for name, old in data.channels.items():
        order = place[np.asarray(old.step)].argsort(kind="stable")
        item = order.argsort()[np.asarray(old.word_item)]
        channels[name] = replace(
            old,
            values=old.values[item.argsort(kind="stable")],
            step=jnp.asarray(np.sort(place[np.asarray(old.step)]), jnp.int32),
            phrase=None if old.phrase is None else jnp.asarray(np.sort(item), jnp.int32),
            context=None if old.context is None else old.context[order],
        )
    return replace(data, channels=channels)


def gain_from_order(
    model: SequenceModel, draws: list[Draw], test: Sequences, seed: int
) -> dict[str, float | None]:
    """For a step, with the ends of a 95% interval across the trials."""
    rng = np.random.default_rng(seed)
    real, *others = (
        pool(of_draws(model, draws, data)) for data in (test, *(shuffled(test, rng) for _ in range(SHUFFLES)))
    )
    # A model that ignores order scores every shuffle alike, but for rounding.
    gains = np.where(np.isclose(real, np.mean(others, 0), rtol=1e-5), 0, real - np.mean(others, 0))
    values = dict(zip(("", "_low", "_high"), mean_and_interval(gains, steps_with_data(test)), strict=True))
    return {f"heldout_gain_from_order{end}": None if np.isnan(x) else float(x) for end, x in values.items()}


def _seen(earlier: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """How often each of the asked values is among the earlier ones."""
    earlier = np.sort(earlier)
    return np.asarray(np.searchsorted(earlier, asked, "right") - np.searchsorted(earlier, asked))


def _unigrams(train: Sequences, test: Sequences, by_stimulus: bool) -> tuple[float, float]:
    """An add-one unigram model, and one that each stimulus varies.

    How far it may is chosen by leaving out each training trial in turn.
    """
    size = train.vocabulary_size
    overall = (np.bincount(np.asarray(train.words), minlength=size) + 1) / (train.num_words + size)

    def tokens(data: Sequences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        trial = np.asarray(data.timeline.sequence, np.int64)[word_steps(data.channels["words"])]
        return np.asarray(data.words), np.asarray(data.context, np.int64)[trial], trial

    def score(same: np.ndarray, total: np.ndarray, word: np.ndarray, weight: float) -> float:
        return float(np.log((same + weight * overall[word]) / (total + weight)).sum())

    (word, stimulus, trial), (new_word, new_stimulus, _) = tokens(train), tokens(test)
    plain = float(np.log(overall[new_word]).sum())
    if not by_stimulus:
        return plain, plain
    pair, own = stimulus * size + word, trial * size + word
    others = _seen(pair, pair) - _seen(own, own), _seen(stimulus, stimulus) - _seen(trial, trial)
    weight = max(np.logspace(7, -1, 33), key=lambda weight: score(*others, word, weight))
    known = _seen(pair, new_stimulus * size + new_word), _seen(stimulus, new_stimulus)
    return plain, score(*known, new_word, weight)


def word_baseline(model: SequenceModel, summary: dict[str, Any]) -> str:
    """Its name. It knows the stimulus if the model does, unless the run is older than that baseline."""
    knows = uses_stimulus(model) and "unigram_log_likelihood_per_word" in summary
    return "a unigram model" + (" of each stimulus" if knows else "")


def _markov_chain(train: Sequences, test: Sequences, size: int) -> float:
    """Each category given the one before it, or given the start, with half a count added to every cell."""

    def counts(data: Sequences) -> np.ndarray:
        category = np.asarray(data.gaze)[:, 0].astype(int)
        is_first = np.asarray(data.channels["gaze"].timeline.position) == 0
        return tally((size + 1, size), np.where(is_first, size, np.roll(category, 1)), category)

    return float((counts(test) * np.log(row_shares(counts(train) + 0.5))).sum())


def gaze_baseline(family: Family | None) -> str | None:
    """Its name. A user's own family has none: its density may not be comparable with a Gaussian's."""
    if isinstance(family, Categorical):
        return "a Markov chain of the areas"
    return "a Gaussian mixture" if isinstance(family, Gaussian | DiagonalGaussian) else None


def _plain_gaze(family: Family | None, train: Sequences, test: Sequences, seed: int) -> float:
    if isinstance(family, Categorical):
        return _markov_chain(train, test, family.num_categories)
    if gaze_baseline(family) is None:
        return np.nan
    return _gaussian_mixture(train, test, seed, "full" if isinstance(family, Gaussian) else "diag")


def _gaussian_mixture(train: Sequences, test: Sequences, seed: int, covariance: str) -> float:
    """The mixture with the lowest BIC, searched upwards until five sizes in a row do no better."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    points = np.asarray(train.gaze, float)
    points = np.tile(points, (2, 1)) if len(points) == 1 else points
    fits: list[tuple[float, Any]] = []
    for size in range(1, min(_MOST_GAUSSIANS, len(points)) + 1):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture = GaussianMixture(size, covariance_type=covariance, n_init=3, random_state=seed)
            mixture.fit(points)
        fits.append((mixture.bic(points), mixture))
        best = min(fits, key=lambda fit: fit[0])[1]
        if size - best.n_components >= _PATIENCE:
            break
    return float(best.score_samples(np.asarray(test.gaze, float)).sum())


def held_out(fit: FitResult, test: Sequences) -> dict[str, Any]:
    """Return the summary's scores: of the pooled draws, of each chain's, of the baselines and of shuffles.

    The score of a step counts only steps with gaze or words. The score of a word leaves gaze out.
    """
    model, train, seed = fit.model, fit.data, fit.seed

    def totals(data: Sequences) -> np.ndarray:
        each = of_draws(model, fit._pool, data)
        return np.array([pool(own).sum() for own in (each, *np.split(each, len(fit.summary["chains_used"])))])

    whole, spoken = totals(test), test.channel("words")
    has_both = test.num_words and test.has("gaze")
    of_words = totals(replace(test, channels={"words": spoken})) if has_both else whole
    overall, unigram = _unigrams(train, test, uses_stimulus(model)) if test.num_words else (0, 0)
    mixture = _plain_gaze(gaze_family(model), train, test, seed) if test.has("gaze") else 0
    steps = int(steps_with_data(test).sum())
    result: dict[str, Any] = {
        "n_heldout_trials": test.num_sequences,
        "unigram_log_likelihood_per_word": overall / test.num_words if test.num_words else None,
    }
    units = ("step", steps, whole, unigram + mixture), ("word", test.num_words, of_words, unigram)
    for unit, size, ours, plain in units:
        result |= {
            f"heldout_log_likelihood_per_{unit}": float(ours[0] / size) if size else None,
            f"heldout_log_likelihood_per_{unit}_by_chain": (ours[1:] / size).tolist() if size else None,
            f"baseline_log_likelihood_per_{unit}": plain / size if size and not np.isnan(plain) else None,
        }
    if spoken.context is not None and test.num_words:
        unknown = with_fields(test, "words", context=jnp.full_like(spoken.context, -1))
        blind = pool(of_draws(model, fit._pool, unknown)).sum()
        result["heldout_gain_from_gaze_in_model"] = float((whole[0] - blind) / test.num_words)
    return result | gain_from_order(model, fit._pool, test, seed)
