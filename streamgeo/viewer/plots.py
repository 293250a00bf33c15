"""matplotlib pictures. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from typing import Any

import numpy as np

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import as_tensor
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors, layout

MAX_POINTS = 300_000
# Of the largest objects. More would hide one another.
_LABELS = 12


def plot_frame(
    frame: Cloud | Mesh,
    *,
    color: str | None = None,
    title: str | None = None,
    elevation: float = 30,
    azimuth: float = 0,
    ax: Any = None,
) -> Any:
    """Plot the points and any objects' boxes and labels, orthographic from behind the sensor.

    Args:
        color: As for `colorize`.
        title: By default the frame's prediction, or else its label.
        elevation, azimuth: Degrees to look down by, and to turn about the up axis.
    """
    frame = as_frame(frame.vertices if isinstance(frame, Mesh) else frame)
    elevation, azimuth = options.number("elevation", elevation), options.number("azimuth", azimuth)
    view = layout.View.of(frame, elevation, azimuth)
    rgb, span = colors.colors_and_span(frame, color)

    def seen(points: colors.Array) -> colors.Array:
        return (points - view.centre) @ view.axes.T

    ax = _axes(ax)
    points = seen(to_numpy(frame.points))
    indices = np.arange(0, len(frame), len(frame) // MAX_POINTS + 1)
    indices = indices[np.argsort(points[indices, 2])]
    area = min(1.2 * np.prod(ax.bbox.size * 72 / ax.figure.dpi) / max(len(indices), 1), 16)
    ax.scatter(*points[indices, :2].T, c=rgb[indices] / 255, s=area, linewidths=0, rasterized=True)
    lines, labels = layout.boxes(frame)
    ax.plot(*seen(lines).T[:2], color="0.25", linewidth=0.5)
    for place, text in labels[:_LABELS]:
        ax.text(*seen(place)[:2], text, size=7, ha="center", parse_math=False, clip_on=True)
    right, up = 1.25 * view.extent[:2]
    shape = ax.bbox.width / ax.bbox.height
    right, up = max(right, up * shape), max(up, right / shape)
    ax.set(xlim=(-right, right), ylim=(-up, up), aspect="equal", xlabel="m", yticks=[])
    ax.spines[["left", "right", "top"]].set_visible(False)
    if span is not None:
        mpl = import_extra("matplotlib", extra="viewer")
        scale = mpl.colors.Normalize(*span), mpl.colors.ListedColormap(colors.RAMP / 255)
        bar = ax.figure.colorbar(mpl.cm.ScalarMappable(*scale), ax=ax, shrink=0.5)
        bar.set_label(color or colors.choices(frame)[0], parse_math=False)
    title = str(frame.prediction or frame.label or "") if title is None else title
    ax.set_title(title, parse_math=False)
    return ax


def plot_diagram(diagram: Any, *, ax: Any = None) -> Any:
    """Plot (M, 2) births and deaths in metres, or a frame's `diagrams` in a colour a landmark."""
    if isinstance(diagram, Frame) and diagram.diagrams is None:
        raise InputError("The frame has no diagrams. Put it through ops.persistence() first.")
    given = diagram.diagrams if isinstance(diagram, Frame) else [diagram]
    diagrams = [to_numpy(as_tensor("diagram", pairs)) for pairs in given or ()]
    for pairs in (pairs for pairs in diagrams if pairs.shape[1:] != (2,)):
        raise InputError(f"diagram must have shape (M, 2), not {pairs.shape}.")
    ax = _axes(ax)
    for pairs in diagrams:
        ax.scatter(*pairs.T, s=18, alpha=0.7, linewidths=0)
    top = max((p[np.isfinite(p)].max(initial=0) for p in diagrams), default=0) or 1
    limits = (-0.04 * top, 1.04 * top)
    ax.plot(limits, limits, color="0.6", linewidth=0.8)
    ax.set(xlim=limits, ylim=limits, aspect="equal", xlabel="birth (m)", ylabel="death (m)")
    return ax


def plot_spectrum(spectrum: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Plot (K,) eigenvalues: an array, a `shapes.spectrum`, a Fourier basis, or a frame's.

    Args:
        label: For the legend, where several share the axes.
    """
    if isinstance(spectrum, Frame):
        if "spectrum" not in spectrum.info:
            raise InputError("The frame has no spectrum. Put it through ops.spectrum() first.")
        spectrum = spectrum.info["spectrum"]
    elif hasattr(spectrum, "vectors"):
        spectrum = spectrum.frequencies if hasattr(spectrum, "frequencies") else spectrum.values
    values = to_numpy(as_tensor("spectrum", spectrum))
    if values.ndim != 1:
        raise InputError(f"spectrum must be a list of eigenvalues, not of shape {values.shape}.")
    ax = _axes(ax)
    ax.plot(values, marker=".", linewidth=1, label=label)
    ax.set(xlabel="number", ylabel="eigenvalue")
    for text in () if label is None else ax.legend().get_texts():
        text.set_parse_math(False)
    return ax


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", extra="viewer").subplots(layout="constrained")[1]
