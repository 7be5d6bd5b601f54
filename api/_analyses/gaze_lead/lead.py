"""`GazeLead`: what `find_gaze_lead` returns."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import polars as pl

from gazezoo._analyses.section import Section
from gazezoo._console import as_table, wrap
from gazezoo._fit.result import FitResult

SPAN = "gaze_lead_ms", "gaze_lead_low_ms", "gaze_lead_high_ms"
_SHOWN_AREAS, _SHOWN_WORDS, _UNSETTLED = 8, 5, 1.2


@dataclass(frozen=True, repr=False, eq=False)
class GazeLead(Section):
    """Print it for the findings in words.

    Attributes:
        summary: `gaze_lead_ms` is the span from eye to voice, with its 95% interval from `gaze_lead_low_ms`
            to `gaze_lead_high_ms`. They are None if it is `withheld`. `heldout_gain_from_gaze` is what a
            held-out word gains from its speaker's gaze, beyond what it gains from another speaker's.
        looks: For each word, the likeliest `area`, its `probability`, the onset of the likeliest fixation
            there, and `p_no_look`.
        lags: The `share` of the words' looks at each `lag_ms`.
        people: Each participant's `span_ms`, with its 95% interval. Empty if the span is withheld.
        trials: Each trial's `n_words` and `span_ms`, which is noisy but not shrunk, for comparisons.
            Empty then too.
        words: The words that name each `area`, best first, on each `stimulus` and with a blank for all. Each
            has its expected count, and its `lift` over its share of all words there.
        fixations: Each one's time, place and area, for the figures.
    """

    key, title = "gaze_lead", "Words and looks"
    headlines: ClassVar[tuple[str, ...]] = *SPAN, "heldout_gain_from_gaze"
    stems: ClassVar = {"looks": "looks", "lags": "lags", "spans": "people", "area_words": "words"}

    summary: dict[str, Any]
    lags: pl.DataFrame
    looks: pl.DataFrame = field(default_factory=pl.DataFrame)
    people: pl.DataFrame = field(default_factory=pl.DataFrame)
    trials: pl.DataFrame = field(default_factory=pl.DataFrame)
    words: pl.DataFrame = field(default_factory=pl.DataFrame)
    fixations: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def verdict(self) -> str:
        own, lags = self.summary, self.lags["lag_ms"]
        gain, low, high = (f"{own[x]:z.3f}" for x in ("heldout_gain_from_gaze", "gain_low", "gain_high"))
        gain = (
            f"On a held-out {own['holdout_by']}, the speaker's own gaze gains {gain} a word over another "
            f"speaker's (95% interval {low} to {high}, from {own['n_held_out']:,} held out)."
        ) + " It predicts no better than no gaze at all." * (own["gain_own"] <= 0)
        match own["withheld"]:
            case "one order":
                return (
                    "No span is given, because everyone looks at the areas in much the same order, so that a "
                    "later word would fit an area as well as its own. Name each area by the word that it "
                    "stands for. Until then, each word's look is a guess."
                )
            case "no evidence":
                return f"No evidence that words follow gaze. No span is given, and looks are guesses. {gain}"
            case "edge":
                return (
                    "Gaze predicts the words, but no span is given: the lags have no clear peak between "
                    f"{lags[0]:,.0f} and {lags[-1]:,.0f} ms. Widen them, and check the clocks. It may also "
                    f"be that the timing does not matter. {gain}"
                )
        span, start, end = (own[name] for name in SPAN)
        said = "Words follow gaze" if start > 0 else "Gaze follows words" if end < 0 else "Words go with gaze"
        doubt = f" The chains differ on the span (R-hat {own['r_hat']:.2f}), so its interval is rough."
        return (
            f"{said}. The span from eye to voice is {span:z,.0f} ms (95% interval {start:z,.0f} to "
            f"{end:z,.0f}), and single words vary about it by {own['spread_ms']:,.0f} ms. {gain}"
        ) + (doubt if own["r_hat"] > _UNSETTLED else "")

    def top_words(self) -> list[tuple[str, str]]:
        """Return the areas that are most clearly named, each with its words."""
        if self.words.is_empty():
            return []
        areas = self.words.filter(pl.col("stimulus").is_null()).group_by("area", maintain_order=True)
        return areas.agg(pl.col("word").head(_SHOWN_WORDS).str.join(" ")).head(_SHOWN_AREAS).rows()

    def placed_words(self) -> pl.DataFrame:
        """Return each stimulus's areas that have words and a place, with their median `x` and `y`."""
        if not {"x", "y"} <= set(self.fixations.columns):
            return pl.DataFrame()
        places = self.fixations.group_by("stimulus", "area").agg(pl.median("x", "y")).drop_nulls(["x", "y"])
        areas = self.words.group_by("stimulus", "area", maintain_order=True).agg("word")
        return areas.join(places, on=["stimulus", "area"], nulls_equal=True, maintain_order="left")

    def methods(self) -> str:
        lags = self.lags["lag_ms"]
        return (
            "We let the areas looked at before each word multiply its odds under count tables of words, "
            f"through a normal distribution of lags from {lags[0]:,.0f} to {lags[-1]:,.0f} ms with a mean "
            "for each speaker, and fitted this by Gibbs sampling. We tested it on held-out words, by "
            f"{self.summary['holdout_by']}, against the same model with another speaker's gaze."
        )

    @classmethod
    def unpack(cls, plain: dict[str, Any], fit: FitResult) -> "GazeLead":
        return ScannedLeads(plain["summary"], plain["gains"]) if "gains" in plain else cls(**plain)

    def __repr__(self) -> str:
        rows = [(area[:18], words) for area, words in self.top_words()]
        table = as_table([("Area", "Words that name it"), *rows], left=(0, 1))
        return wrap(self.verdict) + f"\n\n{table}" * bool(rows)


class ScannedLeads(GazeLead):
    """That of a stored run which tried fixed leads. Its `lags` are the `gains` at each."""

    headlines: ClassVar = "gaze_lead_ms", "heldout_gain_from_gaze"
    stems: ClassVar = {"gaze_leads": "gains"}
    gains = property(lambda self: self.lags)

    @property
    def verdict(self) -> str:
        own, leads, lead = self.summary, self.gains["lead_ms"], self.summary["gaze_lead_ms"]
        if lead is None:
            return "No evidence that words follow gaze at any of the leads that were tried."
        _, gain, low, high, swapped, _ = self.gains.row(by_predicate=pl.col("lead_ms") == lead)
        others = "other trials" + " of the same stimulus" * own["swapped_within_stimuli"]
        figures = (
            f"Knowing the area looked at {abs(lead):,.0f} ms {'after' if lead < 0 else 'before'} a word "
            f"gains {gain:z.3f} a word on a held-out {own['holdout_by']} (95% interval {low:z.3f} to "
            f"{high:z.3f}), against {swapped:z.3f} with the gaze of {others} (p = {own['p_gaze_lead']:.2g}, "
            f"from {own['n_swaps']} swaps). It also beats the same gaze at other times "
            f"(p = {own['p_timing']:.2g})."
        )
        low, high = own["best_lead_ms_low"], own["best_lead_ms_high"]
        if low <= 0 or lead in (leads[0], leads[-1]):
            return f"Gaze predicts the words. {figures}"
        peak = "95% of resamples peak " + (f"from {low:,.0f} to {high:,.0f} ms" if low < high else "there")
        return f"Words follow gaze. {figures} This lead is the best of {len(leads)} leads; {peak}."

    def methods(self) -> str:
        return "We chose the gaze lead by the held-out likelihood of words under smoothed count tables."

    def pack(self) -> dict[str, Any]:
        return {"gains": self.gains, "summary": self.summary}
