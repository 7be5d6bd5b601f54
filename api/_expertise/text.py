"""A study's findings in words and plain tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from gazezoo._console import wrap
from gazezoo._evaluation.shortcuts import describe_shortcuts
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._expertise.candidates import FAMILIES
from gazezoo._expertise.cohort import FLAGS, describe_left_out
from gazezoo._expertise.result import Findings
from gazezoo._expertise.settings import Settings
from gazezoo.features._read.account import listed

_MOST_DIFFERENCES = 5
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
    if settings.test == "quick":
        measure = f"the AUC of {observed:.2f} from kernel regression on the best source or their mean"
    groups, moved = "the groups", ""
    what = "scanpaths and the features given" if summary.get("own_features") else "scanpaths"
    if settings.rows == "trial":
        groups, moved = "the classes of trials", f" {summary['shuffled']}"
    if p is None:
        finding = f"No permutation test was run, so these figures do not say whether {groups} differ"
        sentences = []
    else:
        matched = round(p * (shuffles + 1)) - 1
        test = f"{matched or 'none'} of {shuffles} shuffles of the labels{moved} reached {measure}"
        finding, sentences = f"The {what} tell {groups} apart", [f"{test} (p = {p:.2g})."]
        if 1 / (shuffles + 1) > LEVEL:
            finding, sentences = "Too few permutations for a verdict, which takes at least 19", [f"{test}."]
        elif p > LEVEL:
            finding = f"No evidence that these scanpath features tell {groups} apart"
            sentences.append(f"That does not show that {groups} are alike.")
        elif "adjusted" in summary and summary["adjusted"]["p_scanpaths_add"] > LEVEL:
            finding += ", but are not shown to add anything to the covariates"
    accuracy, majority = summary["accuracy"], summary["majority_rate"]
    versus = "against" if accuracy > majority + 1e-9 else "which is no better than the"
    model = " by mixed kernels on all sources" if paper else ""
    rows = f"{summary['n_observers']} people, each held out"
    if settings.rows == "trial":
        rows = f"{summary['n_rows']:,} held-out trials by {summary['n_observers']} people"
    sentences.append(
        f"Of {rows}, {accuracy:.0%} were classified correctly{model}{_interval(summary, 'accuracy', '.0%')}, "
        f"{versus} {majority:.0%} from always naming the largest class."
    )
    if summary["n_undecided"]:
        sentences.append(f"For {summary['n_undecided']} of them the model was empty, and did not choose.")
    sentences += describe_shortcuts(summary.get("shortcuts", {}), FLAGS) + _adjusted(summary)
    if p is not None and p <= LEVEL:
        sentences += _needed_sources(findings)
    return finding, " ".join([*sentences, *_baselines_that_win(findings)])


def _interval(summary: Mapping[str, Any], name: str, layout: str) -> str:
    if f"{name}_low" not in summary:
        return ""
    return f" (95% interval {summary[f'{name}_low']:{layout}} to {summary[f'{name}_high']:{layout}})"


def _adjusted(summary: Mapping[str, Any]) -> list[str]:
    if (found := summary.get("adjusted")) is None:
        return []
    p = found["p_scanpaths_add"]
    return [
        f"From {listed(found['covariates'])} alone the AUC is {found['auc_covariates']:.2f}, and with the "
        f"scanpaths {found['auc_both']:.2f}, a gain of "
        f"{found['auc_gain']:.2f}{_interval(found, 'auc_gain', '.2f')}.",
        f"They {'improve' if p <= LEVEL else 'are not shown to improve'} the held-out probabilities (p "
        f"= {p:.2g}).",
    ]


def _needed_sources(findings: Findings) -> list[str]:
    if findings.sources is None or len(findings.sources) == 1:
        return []
    top = findings.sources.row(0, named=True)
    return [
        f"The heaviest source is {top['source']}, with {top['weight']:.0%} of the weight. The AUC lost "
        "without "
        f"it is {top['auc_loss']:z.2f}{_interval(top, 'auc_loss', 'z.2f')}."
    ]


def notes_on_sources(summary: Mapping[str, Any]) -> list[str]:
    return [
        f"The source {name} is left out, since {why}."
        for name, why in summary.get("sources_left_out", {}).items()
    ]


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
    findings: Findings,
    settings: Settings,
    conditions: Mapping[str, Findings],
    skipped: Mapping[str, str],
    differences: pl.DataFrame,
) -> str:
    summary, binomial = findings.summary, findings.summary["p_binomial"]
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
        + f"\nThe RVM's AUC is {summary['auc']:.2f}{_interval(summary, 'auc', '.2f')}."
        + (
            f"\nBinomial test of its accuracy (approximate): p = {binomial:.2g}"
            if binomial is not None
            else ""
        ),
        _table(
            [
                "",
                "trials" if settings.rows == "trial" else "people",
                *(f"called {c}" for c in summary["classes"]),
                "recall",
                "predictive value",
            ],
            classes,
        ),
    ]
    if findings.sources is None:
        parts += [*_subset_tables({"(all)": findings, **conditions}, settings), _distribution_table(findings)]
    else:
        parts.append("\n".join([_source_table(findings.sources), *map(wrap, notes_on_sources(summary))]))
    parts.append(_difference_table(differences))
    if conditions:
        parts.append(_condition_table(conditions))
    parts += [wrap(f"Not analysed: {name}. {reason}") for name, reason in skipped.items()]
    if left_out := summary["left_out"]:
        parts.append(wrap(f"Left out: {describe_left_out(left_out, most=len(left_out))}."))
    return "\n\n".join(parts)


def _source_table(sources: pl.DataFrame) -> str:
    rows = [
        [name, f"{weight:.0%}", alone, loss, None if loss is None else f"{low:z.3f} to {high:z.3f}"]
        for name, weight, _, _, alone, loss, low, high in sources.iter_rows()
    ]
    return _table(["Source", "weight", "AUC alone", "AUC lost without", "95% interval"], rows)


def size(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _difference_table(differences: pl.DataFrame) -> str:
    rows = [
        [
            row["measure"] + (f" ({row['unit']})" if row["unit"] else ""),
            f"{row['first']} - {row['second']}",
            *(size(row["difference"]), f"{size(row['low'])} to {size(row['high'])}", f"{row['p_holm']:.2g}"),
        ]
        for row in differences.head(_MOST_DIFFERENCES).iter_rows(named=True)
    ]
    return _table([f"Largest of {len(differences)} differences", "", "", "95% interval", "p, Holm"], rows)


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
        [f"{source}, {first} v {second}", test, statistic, *(f"{p:.2g}" for p in p_values)]
        for source, first, second, test, statistic, *p_values in findings.distributions.iter_rows()
    ]
    pooled = ["p, pooled (too small)"] if "p_pooled" in findings.distributions else []
    return _table(["Distributions", "test", "statistic", "p, by people", *pooled], rows)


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
    return f"{value:z.3f}" if isinstance(value, float) else str(value)


def _table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [list(heads), *([_cell(value) for value in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
