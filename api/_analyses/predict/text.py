"""A prediction's summary in words and a plain table. Only a test can support a claim."""

from typing import Any

import polars as pl

from gazezoo._analyses.predict.request import FLAGS
from gazezoo._analyses.predict.scores import MAJORITY, WORD_COUNTS
from gazezoo._console import wrap
from gazezoo._evaluation.folds import SPLITS
from gazezoo._evaluation.labels import describe_unlabelled
from gazezoo._evaluation.shortcuts import describe_shortcuts
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._evaluation.wording import against_the_majority, plain_table
from gazezoo.features._read.account import counted

Summary = dict[str, Any]
_CLASSIFIERS = {"rvm": "a relevance vector machine", "mrvm2": "mRVM2", "logistic": "L1 logistic regression"}
_INTERVAL = "{accuracy_low:.3f}-{accuracy_high:.3f}"
_SHARES = {"words alone": "words alone", "gaze alone": "gaze alone", "both": "gaze and words together"}


def verdict(summary: Summary) -> str:
    parts = _finding, _modalities, _shortcuts, _word_counts, _exposure, _notes
    return " ".join(sentence for part in parts for sentence in part(summary))


def describe_prediction(summary: Summary) -> str:
    repeats = f", dealt {summary['n_repeats']} times" if summary["n_repeats"] > 1 else ""
    heading = (
        f"Predicting {summary['column']!r} ({len(summary['classes'])} classes, "
        f"{summary['n_trials']:,} trials) by {_CLASSIFIERS[summary['classifier']]}, "
        f"in {summary['n_folds']} folds of {SPLITS[summary['split']]}{repeats}."
    )
    rows = [
        [name, row["accuracy"], _INTERVAL.format(**row), row["balanced_accuracy"]]
        for name, row in summary["scores"].items()
    ]
    table = plain_table(["", "accuracy", "95% interval", "balanced"], rows)
    return "\n\n".join([wrap(heading), table, wrap(verdict(summary))])


def _finding(summary: Summary) -> list[str]:
    scores, column, split = summary["scores"], summary["column"], summary["split"]
    own, shares = scores[summary["features"]], f"the shares from {_SHARES[summary['features']]}"
    where = "trials held out at random" if split == "random" else f"held-out {SPLITS[split]}"
    accuracy = against_the_majority(own, scores[MAJORITY]["accuracy"])
    figures = f"of {summary['n_trials']:,} trials, {accuracy} (p = {own['p_majority']:.2g})."
    if own["p_majority"] <= LEVEL:
        return [f"On {where}, {shares} predict {column!r} better than the majority rate: {figures}"]
    num_tests = len(scores.keys() & _SHARES)
    if num_tests / 2 ** summary["n_units"] > LEVEL:
        few = f"{summary['n_units']} {SPLITS[split]} are too few to show whether {shares} predict {column!r}"
        return [f"{few}: {figures}"]
    return [
        f"No evidence that {shares} predict {column!r} better than the majority rate on {where}: {figures}",
        "That does not show that they are unrelated.",
    ]


def _shortcuts(summary: Summary) -> list[str]:
    sentences = describe_shortcuts(summary["shortcuts"], FLAGS)
    if summary["use_stimulus"]:
        sentences.append(
            "Words were decoded with their stimulus's topic weights, so the shares carry its identity."
        )
    return sentences


def _modalities(summary: Summary) -> list[str]:
    if summary["p_both"] is None:
        return []

    def alone(name: str) -> str:
        row = summary["scores"][name]
        shown = "above" if row["p_majority"] <= LEVEL else "not shown to be above"
        return f"{row['accuracy']:.0%} ({shown} the majority rate)"

    both = "do" if summary["p_both"] <= LEVEL else "are not shown to do"
    return [
        f"Words alone get {alone('words alone')} and gaze alone {alone('gaze alone')}.",
        f"Together they {both} better than each alone (p = {summary['p_both']:.2g}).",
    ]


def _word_counts(summary: Summary) -> list[str]:
    if WORD_COUNTS not in summary["scores"]:
        return []
    own, counts = summary["scores"][summary["features"]], summary["scores"][WORD_COUNTS]["accuracy"]
    if own["accuracy"] <= counts + 1e-9:
        return [f"Plain word counts get {counts:.0%}, so the shares do no better than they do."]
    lead = "beat them" if own["p_word_counts"] <= LEVEL else "lead by no more than chance could explain"
    if summary["use_stimulus"]:
        return [f"Plain word counts, which lack that help, get {counts:.0%}."]
    if counts < summary["scores"][MAJORITY]["accuracy"] - 1e-9:
        return [f"Plain word counts get {counts:.0%}, which is below the majority rate."]
    return [f"Plain word counts get {counts:.0%}; the shares {lead} (p = {own['p_word_counts']:.2g})."]


def _exposure(summary: Summary) -> list[str]:
    seen, total = summary["n_test_trials_seen_by_fit"], summary["n_trials"]
    if not seen:
        return ["The phase model saw none of the test trials."]
    count = f"all {total:,}" if seen == total else f"{seen:,} of the {total:,}"
    sentences = [f"The phase model saw {count} test trials, though never their labels."]
    if seen < total:
        sentences.append(
            f"Of the other {total - seen:,}, {summary['accuracy_on_unseen_trials']:.0%} were right."
        )
    return sentences


def _notes(summary: Summary) -> list[str]:
    sentences = []
    if summary["unlabelled_trials"]:
        sentences.append(describe_unlabelled(pl.DataFrame(summary["unlabelled_trials"]), summary["column"]))
    if summary["n_unused_labels"]:
        sentences.append(f"{counted(summary['n_unused_labels'], 'label')} matched no trial.")
    if summary["n_unconverged_fits"]:
        sentences.append(
            f"{counted(summary['n_unconverged_fits'], 'fit')} of a classifier had not converged."
        )
    return sentences
