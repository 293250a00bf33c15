"""The page's side panel as HTML. Every name that comes from a user is escaped here."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.io.formats.columns import to_numpy

_MAX_PAIRS = 500


def summary(frame: Frame, color: str, span: tuple[float, float] | None) -> str:
    """Render the frame's number, size, labels and colour range as a table."""
    rows = [("frame", frame.sequence), ("points", f"{len(frame):,}")]
    facts = {
        "label": frame.label,
        "prediction": frame.prediction,
        "objects": None if frame.object_predictions is None else len(frame.object_predictions),
        color: span and "{:.3g} to {:.3g}".format(*span),
    }
    return _table([*rows, *((name, value) for name, value in facts.items() if value is not None)])


def times(stages: Sequence[Any]) -> str:
    """Render a row for each `StageReport`."""

    def milliseconds(value: float) -> str:
        return "" if math.isnan(value) else f"{value:.1f}"

    rows = [(s.name, milliseconds(s.p50_ms), milliseconds(s.p99_ms), s.dropped) for s in stages]
    return _table([("stage", "p50 ms", "p99 ms", "dropped"), *rows]) if rows else ""


def diagram(frame: Frame) -> str:
    """Render all of a frame's persistence diagrams in one SVG, or nothing if it has none."""
    pairs = np.concatenate([np.empty((0, 2)), *map(to_numpy, frame.diagrams or ())])
    if len(pairs) == 0:
        return ""
    pairs = pairs[np.argsort(-np.abs(pairs[:, 1] - pairs[:, 0]))[:_MAX_PAIRS]]
    top = float(pairs.max()) or 1.0
    dots = "".join(
        f'<circle cx="{20 + x:.1f}" cy="{170 - y:.1f}" r="2.5"/>' for x, y in 155 * pairs / top
    )
    return (
        '<svg role="img" aria-label="Persistence diagram" viewBox="0 0 190 190" font-size="9" '
        'style="display:block;margin:auto;width:200px">'
        '<path d="M20 10V170H180M20 170L180 10" fill="none" stroke="#999"/>'
        f'<g fill="#2f6fb0" fill-opacity="0.6">{dots}</g>'
        f'<text x="20" y="183">birth, 0 to {top:.3g} m</text>'
        '<text transform="translate(13 170) rotate(-90)">death</text></svg>'
    )


def _table(rows: Iterable[Sequence[object]]) -> str:
    def cells(row: Sequence[object]) -> str:
        name, *values = (escape(str(value)) for value in row)
        return f"<td>{name}</td>" + "".join(f'<td align="right">{v}</td>' for v in values)

    body = "".join(f"<tr>{cells(row)}</tr>" for row in rows)
    style = "width:calc(100% - 24px);margin:4px 12px;font-size:12px;overflow-wrap:anywhere"
    return f'<table style="{style}">{body}</table>'
