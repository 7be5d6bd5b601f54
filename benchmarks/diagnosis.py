"""Predict the kind of disease and the correctness of the diagnosis from a saved dermatology fit.

Usage: python benchmarks/diagnosis.py RUN TRIALS_CSV [REPEATS].
"""

import sys
import time

import gazezoo

SPLITS = {
    "at random": {"split": "random"},
    "at random, stimulus not used": {"split": "random", "use_stimulus": False},
    "images": {"split": "stimulus"},
}
COLUMNS = (
    *("Label", "Held out", "Majority", "Image alone", "Word counts"),
    *("Shares, RVM", "Shares, logistic", "p against majority", "p against counts"),
)


def short(number, digits=3):
    return f"{number:.{digits}f}".removeprefix("0")


def accuracy(row):
    return f"{short(row['accuracy'])} ({short(row['accuracy_low'], 2)}-{short(row['accuracy_high'], 2)})"


def p_values(rows, key):
    return ", ".join("<.001" if row[key] < 0.001 else short(row[key]) for row in rows)


def line(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main(run, labels, repeats=2):
    fit = gazezoo.load(run)
    line(COLUMNS)
    line(["---"] * len(COLUMNS))
    for column in ("category", "correctness"):
        for name, settings in SPLITS.items():
            summaries = [
                gazezoo.predict_labels(
                    fit, labels, column, classifier=one, num_repeats=int(repeats), progress=False, **settings
                ).summary
                for one in ("rvm", "logistic")
            ]
            summary, ours = summaries[0], [one["scores"][one["features"]] for one in summaries]
            image = summary["shortcuts"].get("stimulus")
            line(
                [
                    *(column, name, short(summary["scores"]["majority rate"]["accuracy"])),
                    "" if image is None else short(image["accuracy"]),
                    *map(accuracy, [summary["scores"]["word counts"], *ours]),
                    *(p_values(ours, key) for key in ("p_majority", "p_word_counts")),
                ]
            )
    print(
        f"\nEach figure is the mean of {repeats} deals of {summary['n_folds']} folds. The phase model saw "
        f"{summary['n_test_trials_seen_by_fit']} of the {summary['n_trials']} trials.\n"
        f"The whole table takes {time.process_time():.0f} CPU seconds."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
