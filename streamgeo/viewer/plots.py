"""matplotlib pictures. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from typing import Any

import numpy as np

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Cloud, Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import as_tensor
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors, layout, obstacles
from streamgeo.viewer.meshes import FACES, drawable

MAX_POINTS = 300_000


def plot_frame(
    frame: Cloud | Mesh,
    *,
    color: str | None = None,
    title: str | None = None,
    elevation: float = 30,
    azimuth: float = 0,
    ax: Any = None,
) -> Any:
    """Plot points with their objects' boxes, or a mesh, orthographic from behind the sensor.

    Args:
        color: As for `colorize`.
        title: By default the frame's prediction, or else its label.
        elevation, azimuth: Degrees to look down by, and to turn about the up axis.
    """
    frame = drawable(frame)
    elevation, azimuth = options.number("elevation", elevation), options.number("azimuth", azimuth)
    view = layout.View.of(frame, elevation, azimuth)
    rgb, key = colors.colors_and_key(frame, color)
    mpl = import_extra("matplotlib", extra="viewer")

    def seen(points: colors.Array) -> colors.Array:
        return (points - view.centre) @ view.axes.T

    ax = _axes(ax)
    points = seen(to_numpy(frame.points))
    if (faces := frame.result(FACES)) is None:
        _scatter(ax, points, rgb)
    else:
        _surface(ax, points[to_numpy(faces)], rgb[to_numpy(faces)])
    right, up = 1.25 * view.extent[:2]
    shape = ax.bbox.width / ax.bbox.height
    right, up = max(right, up * shape), max(up, right / shape)
    ax.set(xlim=(-right, right), ylim=(-up, up), aspect="equal", xlabel="m", yticks=[])
    ax.spines[["left", "right", "top"]].set_visible(False)
    found = obstacles.obstacles_of(frame)
    ends, inks = obstacles.lines(found, frame.sensor.up)
    lines = mpl.collections.LineCollection(seen(ends)[..., :2], colors=inks / 255, linewidths=0.7)
    ax.add_collection(lines, autolim=False)
    # From so far away, a pinhole sees what the plot shows.
    afar = layout.Camera(view.centre + 1e3 * up * view.axes[2], view.centre, frame.sensor.up, 1e-3)
    for one in obstacles.labelled(found, afar, *ax.bbox.size):
        place = seen(one.top(frame.sensor.up))[:2]
        label = ax.text(*place, one.text, size=7, ha="center", va="bottom", parse_math=False)
        label.set(clip_on=True, bbox={"color": "white", "alpha": 0.8, "pad": 0.5, "linewidth": 0})
    if key.span is not None:
        scale = mpl.colors.Normalize(*key.span), mpl.colors.ListedColormap(colors.RAMP / 255)
        bar = ax.figure.colorbar(mpl.cm.ScalarMappable(*scale), ax=ax, shrink=0.5)
        bar.set_ticks(np.linspace(*key.span, 3), labels=key.ticks)
        bar.set_label(key.title, parse_math=False)
    classes = [(f"{count} {kind}", ink) for kind, ink, count in obstacles.counts(found)]
    if swatches := [*key.swatches, *classes]:
        names, shades = zip(*swatches, strict=True)
        patches = [mpl.patches.Patch(color=np.divide(shade, 255)) for shade in shades]
        for text in ax.legend(patches, names, fontsize=7, loc="upper right").get_texts():
            text.set_parse_math(False)
    title = str(frame.prediction or frame.label or "") if title is None else title
    ax.set_title(title, parse_math=False)
    return ax


def _scatter(ax: Any, points: colors.Array, rgb: colors.Array) -> None:
    """Draw (N, 3) points, given as right, up and nearness, the nearest last."""
    indices = np.arange(0, len(points), len(points) // MAX_POINTS + 1)
    indices = indices[np.argsort(points[indices, 2])]
    area = min(1.2 * np.prod(ax.bbox.size * 72 / ax.figure.dpi) / max(len(indices), 1), 16)
    ax.scatter(*points[indices, :2].T, c=rgb[indices] / 255, s=area, linewidths=0, rasterized=True)


def _surface(ax: Any, corners: colors.Array, rgb: colors.Array) -> None:
    """Draw triangles likewise, from the (F, 3, 3) places and colours of their corners."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = abs(normals[:, 2:]) / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    shades = rgb.mean(axis=1) / 255 * (0.45 + 0.55 * facing)
    order = np.argsort(corners[..., 2].sum(axis=1))
    polygons = import_extra("matplotlib.collections", extra="viewer").PolyCollection
    style = {"edgecolors": "face", "linewidths": 0.2, "rasterized": True}
    ax.add_collection(polygons(corners[order, :, :2], facecolors=shades[order], **style))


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
