"""`train` and `evaluate`: making a classifier, and scoring it on other scans."""

from collections import Counter
from pathlib import Path
from typing import Any

from streamgeo import models
from streamgeo.cli import terminal
from streamgeo.cli.sources import check_free
from streamgeo.core.disk import as_path
from streamgeo.core.errors import InputError
from streamgeo.kernels.devices import resolve_device
from streamgeo.ops.chains import Chain
from streamgeo.stream.labelled import read_labelled

_UNKNOWN = "unknown"


def examples_in(
    paths: list[Path], every: int, chain: Path | None, classes: list[str] | None, field: str | None
) -> Any:
    """Read the labelled frames at `paths` through any chain file."""
    stages = [Chain.load(chain)] if chain else []
    return read_labelled(paths, *stages, every=every, classes=_class_map(classes), field=field)


def _class_map(pairs: list[str] | None) -> dict[str, str]:
    """Parse each LABEL=NAME. A LABEL alone keeps its name."""
    parts = [[part.strip() for part in pair.split("=")] for pair in pairs or ()]
    for part in (part for part in parts if len(part) > 2 or not all(part)):
        raise InputError(f"--class takes LABEL=NAME, such as Van=car, not {'='.join(part)!r}.")
    return {part[0]: part[-1] for part in parts}


def run_training(
    examples: Any, output: Path, *, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Train a classifier, resuming from any checkpoint, and save it."""
    output = as_path(output)
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give --output the name of a file.")
    check_free(output, overwrite)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    if checkpoint.exists():
        terminal.note(f"Resuming from {checkpoint}")
    try:
        model = models.train_classifier(*examples, checkpoint=checkpoint, **options)
    except KeyboardInterrupt:
        if checkpoint.exists():
            terminal.note(f"Stopped. The same command resumes from {checkpoint}")
        raise
    model.save(output, overwrite=overwrite)
    checkpoint.unlink()
    facts = {"output": str(output), "classes": model.classes, **model.report}
    terminal.report(facts, [*model.summary().split("\n"), "", f"Saved {output}"], as_json)


def run_evaluation(
    name: str, examples: Any, classes: list[str] | None, limit: float, device: str, as_json: bool
) -> None:
    """Print a classifier's accuracy and confusion matrix."""
    model, target = models.load(name), resolve_device(device)
    if not isinstance(model, models.Classifier):
        raise InputError(f"{name} is not a classifier. Give a model from streamgeo train.")
    # A pole that nobody was asked to label is no error.
    asked = [name for name in model.classes if name in _class_map(classes).values()]
    model = (model.limited_to(asked) if asked else model).with_max_novelty(limit)
    pairs: Counter[tuple[str, str]] = Counter()
    for frame, label, _ in terminal.progress(zip(*examples, strict=True)):
        pairs[label or _UNKNOWN, model.predict(frame.to(target)).label or _UNKNOWN] += 1
    if not pairs:
        raise InputError("The chain left no frames or objects to evaluate. Loosen it.")
    answers = list(dict.fromkeys([*(asked or model.classes), _UNKNOWN]))
    truths = dict.fromkeys([*answers, *sorted(t for t, _ in pairs)])
    rows = {truth: {answer: pairs[truth, answer] for answer in answers} for truth in truths}
    rows = {truth: row for truth, row in rows.items() if any(row.values())}
    # For a class that the model was never taught, the right answer is unknown.
    right = {truth: row.get(truth, row[_UNKNOWN]) for truth, row in rows.items()}
    recall = {truth: right[truth] / sum(row.values()) for truth, row in rows.items()}
    total = pairs.total()
    accuracy = sum(right.values()) / total
    table = [
        (truth, *(count or "." for count in row.values()), f"{recall[truth]:.1%}")
        for truth, row in rows.items()
    ]
    lines = [
        f"{accuracy:.1%} right on {total:,} frames. Rows are true classes, and columns answers:",
        "",
        *terminal.aligned([("", *answers, "right"), *table]),
    ]
    facts = {"frames": total, "accuracy": accuracy, "recall": recall, "confusion": rows}
    terminal.report(facts, lines, as_json)
