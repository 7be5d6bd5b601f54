"""What `--labels`, `--group-by`, `--compare` and `--predict` ask of one another."""

from typing import Any

from gazezoo.models._errors import InputError


def grouping(group_by: str | None, compare: str | None, predict: str | None, labels: Any) -> dict[str, Any]:
    """The arguments for `align`. A column of the labels wins over one of the fixations."""
    if compare and labels is None:
        raise InputError("--compare COLUMN needs --labels CSV, with each participant's group.")
    if compare and group_by not in (None, "participant"):
        raise InputError(
            f"--compare gives each participant their own transitions, and --group-by {group_by} gives each "
            "group one set and compares those. Choose one."
        )
    if predict and predict == group_by:
        raise InputError(f"A fit that is told {predict!r} by --group-by cannot be tested on predicting it.")
    from_labels = labels is not None and group_by != "participant" and group_by in labels.columns
    if labels is not None and not (predict or compare or from_labels):
        if group_by in (None, "participant"):
            raise InputError("--labels needs --compare COLUMN, --group-by COLUMN or --predict COLUMN.")
        from_labels = True  # `align` names the columns that there are.
    return {"group_by": "participant" if compare else group_by, "labels": labels if from_labels else None}
