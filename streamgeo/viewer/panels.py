"""The page's side panel as HTML. Every name that comes from a user is escaped here."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.core.results import MOVED, NOISE
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer.colors import RAMP, Key, Rgb
from streamgeo.viewer.meshes import FACES
from streamgeo.viewer.obstacles import Obstacle
from streamgeo.viewer.playhead import Playhead

_MAX_PAIRS = 500


def heading(playhead: Playhead | None, position: int | None, notice: str) -> str:
    """Render the source's name, the place in it, and why it has stopped if it has."""
    parts = []
    if playhead is not None:
        parts.append(f"<b>{escape(playhead.name)}</b>")
        notice = notice or playhead.problem
        if position is not None and playhead.count is None:
            parts.append(f"position {position:,}; counting, {playhead.seen:,} frames so far")
        elif position is not None and (count := playhead.count or 0) > 1:
            parts.append(f"position {position:,} of 0 to {count - 1:,} ({count:,} frames)")
    if notice:
        parts.append(f'<span role="status" style="color:#b3261e">{escape(notice)}</span>')
    return _block("<br>".join(parts))


def key(meaning: Key) -> str:
    """Render a colouring's title, with its bar or its swatches."""
    body = escape(meaning.title)
    if meaning.span is not None:
        stops = ",".join(_css(rgb) for rgb in RAMP[::51])
        ticks = "".join(f"<span>{tick}</span>" for tick in meaning.ticks)
        body += (
            f'<div style="height:10px;background:linear-gradient(to right,{stops})"></div>'
            f'<div style="display:flex;justify-content:space-between">{ticks}</div>'
        )
    return _block(body + _swatches(meaning.swatches))


def classes(counts: Iterable[tuple[str, Rgb, int]]) -> str:
    """Render the key to the boxes' colours, with how many there are of each class."""
    return _block(_swatches([(f"{count} {kind}", rgb) for kind, rgb, count in counts]))


def summary(frame: Frame, chosen: Obstacle | None, raw_percent: int | None) -> str:
    """Render the frame's number, size, labels and noise, and the chosen object, as a table."""
    faces, noise, moved = frame.result(FACES), frame.result(NOISE), frame.result(MOVED)
    showing = {None: None, 0: "denoised", 100: "raw"}.get(raw_percent, "raw | denoised")
    facts = {
        "frame": frame.sequence,
        "file": frame.info.get("file"),
        "points": f"{len(frame):,}",
        "faces": None if faces is None else f"{len(faces):,}",
        "label": frame.label,
        "prediction": frame.prediction,
        "showing": showing,
        "noise": None if noise is None else f"{1e3 * noise:.2f} mm",
        "moved": None if moved is None else f"{1e3 * moved:.2f} mm",
    }
    if chosen is not None:
        facts["chosen"] = chosen.text
        facts["its size"] = "{:.2f} x {:.2f} x {:.2f} m".format(*chosen.size)
        facts["its range"] = f"{chosen.range:.2f} m"
    return _table([(name, value) for name, value in facts.items() if value is not None])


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


def _block(body: str) -> str:
    style = "margin:4px 12px 8px;font-size:12px;overflow-wrap:anywhere"
    return f'<div style="{style}">{body}</div>' if body else ""


def _swatches(swatches: Sequence[tuple[str, Rgb]]) -> str:
    items = "".join(
        f'<span><span style="color:{_css(rgb)}">&#9632;</span> {escape(name)}</span>'
        for name, rgb in swatches
    )
    return items and f'<div style="display:flex;flex-wrap:wrap;gap:0 12px">{items}</div>'


def _css(rgb: Iterable[float]) -> str:
    return "rgb({:.0f},{:.0f},{:.0f})".format(*rgb)
