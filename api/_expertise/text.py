"""A study's findings in words and plain tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from gazezoo._console import wrap
from gazezoo._expertise.candidates import FAMILIES
from gazezoo._expertise.cohort import describe_left_out
from gazezoo._expertise.result import Findings
from gazezoo._expertise.settings import Settings

LEVEL = 0.05
_COMPARED = {"accuracy": "accuracy", "auc": "AUC"}


def verdict(findings: Findings, settings: Settings) -> str:
    return (". " if findings.summary["p_permutation"] is None else ": ").join(judge(findings, settings))


def judge(findings: Findings, settings: Settings) -> tuple[str, str]:
    """The finding, and the evidence for it. Only the permutation test can support a claim."""
    summary, shuffles = findings.summary, settings.permutations
    p, observed = summary["p_permutation"], summary["observed_statistic"]
    paper = settings.protocol == "paper"
    measure = (
        f"the tables' best accuracy of {observed:.0%}" if paper else f"the observed AUC of {observed:.2f}"
    )
    if p is None:
        finding = "No permutation test was run, so these figures do not say whether the groups differ"
        sentences = []
    else:
        matched = round(p * (shuffles + 1)) - 1
        test = f"{matched or 'none'} of {shuffles} shuffles of the labels reached {measure}"
        finding, sentences = "The scanpaths tell the groups apart", [f"{test} (p = {p:.2g})."]
        if 1 / (shuffles + 1) > LEVEL:
            finding, sentences = "Too few permutations for a verdict, which takes at least 19", [f"{test}."]
        elif p > LEVEL:
            finding = "No evidence that these scanpath features tell the groups apart"
            sentences.append("That does not show that the groups are alike.")
    accuracy, majority = summary["accuracy"], summary["majority_rate"]
    versus = "against" if accuracy > majority + 1e-9 else "which is no better than the"
    model = " by mixed kernels on all sources" if paper else ""
    sentences.append(
        f"Of {summary['n_observers']} people, each held out, {accuracy:.0%} were classified correctly"
        f"{model}, {versus} {majority:.0%} from always naming the largest class."
    )
    if summary["n_undecided"]:
        sentences.append(f"For {summary['n_undecided']} of them the model was empty, and did not choose.")
    return finding, " ".join([*sentences, *_baselines_that_win(findings)])


def _baselines_that_win(findings: Findings) -> list[str]:
    winners: dict[str, list[str]] = {}
    for row in findings.baselines.filter(pl.col("model") != "majority class").iter_rows(named=True):
        ahead = [name for name in _COMPARED if round(row[name], 3) > round(findings.summary[name], 3)]
        if ahead:
            winners.setdefault(" and ".join(_COMPARED[name] for name in ahead), []).append(row["model"])
    return [
        f"The {' and the '.join(models)} did better than the RVM in {what}."
        for what, models in winners.items()
    ]


def describe(
    findings: Findings, settings: Settings, conditions: Mapping[str, Findings], skipped: Mapping[str, str]
) -> str:
    summary = findings.summary
    names = ("accuracy", "balanced_accuracy", "auc", "log_loss", "d_prime")
    models = [{"model": f"RVM ({settings.method})", **summary}, *findings.baselines.iter_rows(named=True)]
    classes = [
        [name, count, *map(_count, row), summary["recall"][name], summary["predictive_value"][name]]
        for (name, count), row in zip(summary["classes"].items(), summary["confusion_matrix"], strict=True)
    ]
    parts = [
        wrap(verdict(findings, settings)),
        _table(
            ["", "accuracy", "balanced", "AUC", "log loss", "d'"],
            [[model["model"], *(model[name] for name in names)] for model in models],
        )
        + f"\nBinomial test of the RVM's accuracy (approximate): p = {summary['p_binomial']:.2g}",
        _table(
            ["", "people", *(f"called {c}" for c in summary["classes"]), "recall", "predictive value"],
            classes,
        ),
        *_subset_tables({"(all)": findings, **conditions}, settings),
        _distribution_table(findings),
    ]
    if conditions:
        parts.append(_condition_table(conditions))
    parts += [wrap(f"Not analysed: {name}. {reason}") for name, reason in skipped.items()]
    if left_out := summary["left_out"]:
        parts.append(wrap(f"Left out: {describe_left_out(left_out, most=len(left_out))}."))
    return "\n\n".join(parts)


def _subset_tables(studies: Mapping[str, Findings], settings: Settings) -> list[str]:
    """The paper's shape, a row a condition and a column a subset, unless one small table will do."""
    whole = next(iter(studies.values()))
    subsets = whole.subsets["sources"].unique(maintain_order=True).to_list()
    heads, legend = _abbreviate(subsets, whole.distributions["source"].to_list())
    note = wrap(f"{legend}Descriptive only: the best of many cells is flattered by luck.")

    def line(findings: Findings, family: str, measure: str) -> list[str]:
        values = findings.subsets.filter(pl.col("family") == family)[measure]
        return [f"{100 * v:.2f}" if measure == "accuracy" else _cell(v) for v in values]

    if settings.protocol != "paper" and len(studies) == 1:
        rows = [[f"{family} kernels", *line(whole, family, "accuracy")] for family in FAMILIES]
        return [_table(["Accuracy, %", *heads], rows) + "\n" + note]
    titles = {"accuracy": "Accuracy, %"} | ({"d_prime": "d'"} if whole.subsets["d_prime"].count() else {})
    tables = [
        _table(
            [f"{title} ({family} kernels)", *heads],
            [[name, *line(findings, family, measure)] for name, findings in studies.items()],
        )
        for measure, title in titles.items()
        for family in FAMILIES
    ]
    return [*tables, note]


def _abbreviate(subsets: list[str], sources: list[str]) -> tuple[list[str], str]:
    """The paper's letters for its three sources, and their names for a user's own."""
    letters = {"amplitude": "A", "direction": "D", "duration": "F"}
    meanings = {"A": "gaze-shift amplitude", "D": "gaze-shift direction", "F": "fixation duration"}
    heads = ["+".join(letters.get(name, name) for name in subset.split("+")) for subset in subsets]
    used = ", ".join(f"{letter}: {meanings[letter]}" for name, letter in letters.items() if name in sources)
    return heads, f"{used}. " if used else ""


def _distribution_table(findings: Findings) -> str:
    rows = [
        [f"{source}, {first} v {second}", test, statistic, f"{by_people:.2g}", f"{pooled:.2g}"]
        for source, first, second, test, statistic, by_people, pooled in findings.distributions.iter_rows()
    ]
    return _table(["Distributions", "test", "statistic", "p, by people", "p, pooled (too small)"], rows)


def _condition_table(conditions: Mapping[str, Findings]) -> str:
    keys = ("n_observers", "accuracy", "majority_rate", "auc", "d_prime", "p_permutation", "p_holm")
    rows = [
        [name, *(findings.summary[key] for key in keys), *findings.baselines["accuracy"][1:]]
        for name, findings in conditions.items()
    ]
    heads = ["Condition", "people", "accuracy", "majority", "AUC", "d'", "p", "p, Holm", "logistic", "SVM"]
    return _table(heads, rows)


def _count(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [list(heads), *([_cell(value) for value in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
