"""Each word's chances of each source, as the tables of `GazeLead`."""

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._analyses.gaze_lead.design import Design
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo.features._looks import NO_FIXATION
from gazezoo.features._tables import Tables

_TRIAL, _TOP_WORDS = ("participant", "trial", "stimulus"), 8
# A word names an area if it is said of it about twice or more, and half as often again as its share. The log
# likelihood ratio of that count must pass a bound, which is higher where the area has a far clearer word.
_FEWEST, _LEAST_LIFT, _BOUNDS, _OF_THE_CLEAREST = 1.5, 1.5, (1, 4), 1 / 8


def interval(draws: Float[np.ndarray, "draws *shape"]) -> Float[np.ndarray, "3 *shape"]:
    """Return their median, and the ends of their central 95%."""
    return np.asarray(np.quantile(draws, [0.5, LEVEL / 2, 1 - LEVEL / 2], axis=0).round(1))


def _area_words(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the words that say most about each area: on all stimuli, and then on each."""
    said = pairs.select("stimulus", "area", "word", n_words="probability")
    both = pl.concat([said.with_columns(stimulus=pl.lit(None, pl.String)), said.drop_nulls("stimulus")])
    n, lift = pl.col("n_words"), pl.col("lift")
    of_area, of_word, of_all = (n.sum().over("stimulus", *more) for more in (["area"], ["word"], []))
    table = both.group_by("stimulus", "area", "word", maintain_order=True).sum()
    table = table.with_columns(lift=n * of_all / (of_area * of_word))
    evidence = n * (lift.log() - 1 + 1 / lift)
    bound = (_OF_THE_CLEAREST * evidence.max().over("stimulus", "area")).clip(*_BOUNDS)
    table = table.filter(n >= _FEWEST, lift > _LEAST_LIFT).filter(evidence > bound)
    best = table.sort("stimulus", -n * lift.log(), "area", "word")
    return best.filter(pl.int_range(pl.len()).over("stimulus", "area") < _TOP_WORDS)


def tables_of_looks(
    tables: Tables,
    design: Design,
    sources: Float[np.ndarray, "words sources"],
    slopes: Float[np.ndarray, " words"],
    spans: Float[np.ndarray, "draws people"],
    withheld: str | None,
) -> dict[str, pl.DataFrame]:
    """Return the tables, without the spans or the areas' words where the data cannot tell them."""
    assert tables.areas is not None
    looks, trials, by_lag = (
        design.looks,
        tables.trials.select(_TRIAL),
        sources[:, :-1] * design.has_gaze[:, None],
    )
    steps = tables.steps.filter(tables.has_gaze).select(pl.col("^(onset_ms|duration_ms|x|y)$"))
    fixations = (
        trials[looks.owner].hstack(steps).with_columns(area=pl.Series(tables.areas.names).gather(looks.area))
    )
    words = trials[looks.trial].hstack(tables.words.select("onset_ms", "word")).with_row_index()

    row = np.indices(by_lag.shape)[0].ravel()
    each = pl.DataFrame({"index": row.astype(np.uint32), "at": design.fixations.ravel(), "p": by_lag.ravel()})
    each = each.filter(design.has_gaze[row]).group_by("index", "at", maintain_order=True).sum()
    each = each.hstack(fixations.select("area", look_onset_ms="onset_ms")[each["at"]])
    pairs = each.group_by("index", "area", maintain_order=True).agg(
        probability=pl.col("p").sum().clip(0, 1),
        look_onset_ms=pl.col("look_onset_ms").get(pl.col("p").arg_max()),
    )
    likeliest = pairs.sort("probability", maintain_order=True).unique("index", keep="last")
    found = words.join(likeliest, on="index", how="left", maintain_order="left").drop("index")
    found = found.with_columns(
        pl.col("area").fill_null(NO_FIXATION),
        pl.col("probability").fill_null(0),
        p_no_look=np.where(design.has_gaze, sources[:, -1], 1),
    )

    # One step of Fisher scoring from the speaker's span. A posterior mean would shrink a condition's effect.
    own = spans.mean(0)[design.person[looks.trial]] + slopes / max((slopes**2)[design.has_gaze].mean(), 1e-12)
    of_trials = words.with_columns(span_ms=own).filter(design.has_gaze)
    of_trials = of_trials.group_by(_TRIAL, maintain_order=True).agg(
        pl.mean("span_ms").round(1), n_words=pl.len()
    )
    people = trials.select(pl.col("participant").unique().sort()).hstack(
        pl.DataFrame(interval(spans).T, ["span_ms", "low", "high"], orient="row")
    )
    people = people.join(of_trials, on="participant", how="semi", maintain_order="left")
    named = _area_words(pairs.join(words, on="index", maintain_order="left"))
    return {
        "looks": found,
        "lags": pl.DataFrame({"lag_ms": design.lags, "share": by_lag.sum(0) / by_lag.sum()}),
        "people": people.clear() if withheld else people,
        "trials": of_trials.clear() if withheld else of_trials,
        "words": named if withheld in (None, "edge") else named.clear(),
        "fixations": fixations,
    }
