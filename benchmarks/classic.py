"""HMM and HSMM at their defaults, against published fits and on simulated studies.

[GAZEZOO_DATA=FOLDER] python benchmarks/classic.py [earthquakes] [elk] [glm] [lengths] [coverage] [nuts]

The folder holds classic/earthquakes.csv (Zucchini and MacDonald 2009, table 1.1) and classic/elk.csv (the
elk of moveHMM's vignette, with the columns animal, step_km, angle and water).
"""

import argparse
import os
import time
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import polars as pl
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo._fit.quantities import quantities
from gazezoo.inference import Beam, run_chains
from gazezoo.models import HMM, HSMM, Capacity, Regression

FOLDER = Path(os.environ.get("GAZEZOO_DATA", "")) / "classic"
RATES = {2: [15.47, 26.02], 3: [13.13, 19.71, 29.71]}
# Encamped, and then travelling. The log odds are those of leaving the state.
ELK = {
    "step_km.mean": [0.355, 3.364],
    "step_km.sd": [0.378, 4.329],
    "angle.loc": [-2.996, 0.125],
    "angle.concentration": [0.600, 0.228],
    "transition_intercept": [-2.051, -0.690],
    "transition_coefficients": [-0.360, 1.078],
}
# The intercept and the weight of the contrast: one engaged state, and two biased ones.
WEIGHTS = np.array([[0.0, 4.0], [-2.0, 0.7], [2.0, 0.7]])
CHOICE = {"choice": Regression("bernoulli", ["contrast"])}


def show(rows, values):
    rows = rows.with_columns(target=pl.Series(values))
    rows = rows.select("parameter", "target", "estimate", "low", "high", "r_hat")
    with pl.Config(tbl_rows=20, float_precision=3):
        print(rows.with_columns(inside=pl.col("target").is_between("low", "high")), flush=True)


def markov_path(rng, table, steps):
    path, sums = [rng.integers(len(table))], table.cumsum(1)
    for drawn in rng.random(steps - 1):
        path.append(np.searchsorted(sums[path[-1]], drawn))
    return np.array(path)


def earthquakes(options):
    counts = pl.read_csv(FOLDER / "earthquakes.csv")["count"]
    for size, rates in RATES.items():
        fit = gazezoo.fit(HMM, counts, num_states=size, emissions="poisson", **options.fit)
        show(fit.estimates.filter(parameter="rate").sort("estimate"), rates)


def elk(options):
    model = {"emissions": {"step_km": "gamma", "angle": "von-mises"}, "transition_covariates": ["water"]}
    frame = pl.read_csv(FOLDER / "elk.csv")
    fit = gazezoo.fit(HMM, frame, num_states=2, sequence="animal", **model, **options.fit)
    rows = fit.estimates.filter(pl.col("state").ne_missing(pl.col("to_state")))
    rows = rows.sort("state", descending=bool(fit.means[0, 0] > fit.means[1, 0]))
    show(pl.concat([rows.filter(parameter=name) for name in ELK]), np.ravel(list(ELK.values())))
    print("Warnings:", fit.summary["warnings"])


def choices(rng, spread, people=10, sessions=6, trials=200):
    """People whose log odds of each switch lie around -4, with this standard deviation."""
    frames = []
    for person in range(people):
        table = softmax((-4 + spread * rng.normal(size=(3, 3))) * (1 - np.eye(3)), 1)
        for session in range(sessions):
            weights, contrast = WEIGHTS[markov_path(rng, table, trials)], rng.normal(size=trials)
            choice = rng.random(trials) < expit(weights[:, 0] + weights[:, 1] * contrast)
            columns = {"person": person, "session": session, "contrast": contrast, "choice": choice}
            frames.append(pl.DataFrame(columns))
    return pl.concat(frames).filter(pl.col("session") < 4), pl.concat(frames).filter(pl.col("session") >= 4)


def glm(options):
    """Each person's last two sessions are held out."""
    for spread in (1.5, 0.0):
        train, test = choices(np.random.default_rng(options.seed), spread)
        given = {"num_states": 3, "emissions": CHOICE, **options.fit}
        own = gazezoo.fit(HMM, train, sequence="session", group="person", **given)
        shared = gazezoo.fit(HMM, train, sequence=["person", "session"], **given)
        rows = own.estimates.filter(pl.col("parameter").str.starts_with("choice"))
        rows = rows.sort("state", "parameter", descending=[False, True])
        gaps = rows["estimate"].to_numpy().reshape(3, 1, 2) - WEIGHTS
        nearest = WEIGHTS[linear_sum_assignment((gaps**2).sum(-1))[1]]
        rows = pl.concat([rows, own.estimates.filter(parameter="transition_spread")])
        show(rows, [*nearest.ravel(), spread])
        gains = own.log_likelihood(test) - shared.log_likelihood(test)
        error = gains.std(ddof=1) * len(gains) ** 0.5
        print(f"Spread {spread}: own transitions gain {gains.sum():.1f} (standard error {error:.1f}).")
        print(f"Sweeps: {own.settings['num_sweeps']}. Largest R-hat: {own.summary['max_r_hat']:.2f}.")


def lengths(options):
    """Two states 0.8 standard deviations apart, whose visits have Poisson lengths of mean 15."""
    for seed in range(options.seed, options.seed + options.repeats):
        rng = np.random.default_rng(seed)
        state = np.repeat(np.arange(600) % 2, rng.poisson(15, 600))[:3000]
        points, scores = 0.8 * state + rng.normal(size=len(state)), {}
        for kind in (HMM, HSMM):
            fit = gazezoo.fit(kind, points, num_states=2, **options.fit)
            scores[kind.__name__] = round(adjusted_rand_score(state, fit.steps["state"]), 3)
        shapes, means = (
            fit.estimates.filter(parameter=x)["estimate"] for x in ("length_shape", "mean_length")
        )
        print(
            f"Adjusted Rand {scores}, shapes {shapes.round(1).to_list()}, lengths {means.round(1).to_list()}"
        )


def coverage(options):
    """Two states over 300 steps. The truth is not drawn from the prior, and every study has its own scale."""
    covered = {"mean": [], "variance": [], "stay": []}
    for seed in range(options.seed, options.seed + options.studies):
        rng = np.random.default_rng(seed)
        stay, spread = rng.uniform(0.8, 0.97, 2), 10 ** rng.uniform(-2, 2) * rng.uniform(0.7, 1.4, 2)
        mean = spread.mean() * (rng.normal(0, 10) + np.array([0, rng.uniform(2, 8)]))
        state = markov_path(rng, np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]]), 300)
        fit = gazezoo.fit(
            HMM, rng.normal(mean[state], spread[state]), num_states=2, **options.fit | {"seed": seed}
        )
        draws = {one.name: np.concatenate(one.values).squeeze() for one in quantities(fit)}
        found = draws["mean"], draws["covariance"], np.diagonal(draws["transition"], axis1=1, axis2=2)
        for name, values, truth in zip(covered, found, (mean, spread**2, stay), strict=True):
            low, high = np.quantile(values[:, draws["mean"].mean(0).argsort()], [0.05, 0.95], 0)
            covered[name] += [*(low <= truth) & (truth <= high)]
        shares = {name: round(float(np.mean(x)), 3) for name, x in covered.items()}
        print(f"After {seed - options.seed + 1} studies, 90% intervals cover {shares}", flush=True)


def nuts(options):
    """One chain of each on the GLM-HMM, timed after compilation and warm-up, by its worst weight."""
    frame = choices(np.random.default_rng(options.seed), 0.0)[0]
    given = {"num_states": 3, "emissions": CHOICE, "num_chains": 1, "num_starts": 1, **options.fit}
    fit, key = gazezoo.fit(HMM, frame, sequence=["person", "session"], **given), jax.random.key(options.seed)

    def report(name, draws, seconds):
        size = effective_sample_size(np.reshape(draws, (1, len(draws), -1))).min()
        print(f"{name}: {size:.0f} effective draws in {seconds:.1f} s, or {size / seconds:.2f} a second")

    chains = run_chains(key, Beam(fit.model), fit.data, num_sweeps=1800)
    list(islice(chains, 300))
    started = time.process_time()
    report("Gibbs", [x.draws[0].parameters.gaze["centres"] for x in chains], time.process_time() - started)
    mcmc = MCMC(NUTS(fit.model.summed_out), num_warmup=150, num_samples=200, progress_bar=False)
    mcmc.warmup(key, fit.data, Capacity())
    for _ in range(2):  # The first run compiles.
        started = time.process_time()
        mcmc.run(key, fit.data, Capacity())
        (draws,) = jax.device_get([x for name, x in mcmc.get_samples().items() if name.endswith("weights")])
    report("NUTS", draws, time.process_time() - started)


def main():
    parts = {one.__name__: one for one in (earthquakes, elk, glm, lengths, coverage, nuts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(parts)}. By default all.")
    for name, default in {"seed": 0, "repeats": 2, "studies": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    options.fit = {"seed": options.seed, "progress": False}
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
