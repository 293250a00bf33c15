"""A classifier's training report as text."""

from collections.abc import Mapping, Sequence
from typing import Any


def summary(classes: Sequence[str], report: Mapping[str, Any]) -> str:
    """Format a training `report` as text, with its confusion matrix."""
    if "trained_on" not in report:
        return "This model has no training report."
    lines = [f"Trained on {report['trained_on']:,} frames of {', '.join(classes)}."]
    if report["skipped"]:
        lines.append(f"Skipped {report['skipped']:,} with too few points.")
    if report["confusion"] is None:
        return "\n".join([*lines, "Nothing was held out, which takes two recordings of a class."])
    lines.append(
        f"{report['accuracy']:.1%} right on {report['validated_on']:,} held-out frames. "
        "Rows are true classes, and columns answers:\n"
    )
    names, counts = [*classes, "unknown"], report["confusion"]
    titles = [f"{number:>2} {name}" for number, name in enumerate(names, start=1)]
    margin, width = max(map(len, titles)), 2 + len(str(max(len(names), *map(max, counts))))
    for title, row in zip(["", *titles], [range(1, len(names) + 1), *counts], strict=True):
        lines.append(f"{title:<{margin}}" + "".join(f"{count or '.':>{width}}" for count in row))
    if unchecked := [name for name, row in zip(classes, counts, strict=False) if not any(row)]:
        lines.append(f"\nNot checked, as they have only one recording: {', '.join(unchecked)}.")
    return "\n".join(lines)
