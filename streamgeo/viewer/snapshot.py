"""Shaded pictures of frames, with no display and no graphics library."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamgeo.core.frame import Frame
from streamgeo.graph.normals import with_normals

_BACKGROUND = (250, 250, 250)
_TITLE_HEIGHT = 34
# Lights from the right, from above and from behind the eye, as rows of red, green and blue.
_LIGHTS = np.array([[0.30, 0.06, -0.22], [0.26, 0.26, 0.22], [0.30, 0.36, 0.42]])
_AMBIENT = 0.36


def side_by_side(
    frames: Mapping[str, Frame], *, width: int = 600, height: int = 440
) -> Image.Image:
    """Render each frame under its title, from its sensor, shaded by normals to show noise."""
    sheet = Image.new("RGB", (len(frames) * (width + 8) - 8, height + _TITLE_HEIGHT), _BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=18)
    for place, (title, frame) in enumerate(frames.items()):
        left = place * (width + 8)
        sheet.paste(_shaded(frame, width, height), (left, _TITLE_HEIGHT))
        pen.text((left + 6, 6), title, fill=(30, 30, 30), font=font)
    return sheet


def _shaded(frame: Frame, width: int, height: int) -> Image.Image:
    offsets = frame.points.cpu().numpy() - frame.sensor.viewpoint
    back = -(offsets / np.linalg.norm(offsets, axis=1, keepdims=True)).mean(axis=0)
    right = np.cross(frame.sensor.up, back)
    axes = np.stack([right, np.cross(back, right), back])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    seen = offsets @ axes.T
    order = np.argsort(seen[:, 2])
    order = order[seen[order, 2] < 0]
    slopes = seen[order, :2] / -seen[order, 2:] * (1, -1)
    low, high = np.quantile(slopes, (0.04, 0.96), axis=0)
    zoom = ((width, height) / (high - low)).max()
    pixels = ((slopes - (low + high) / 2) * zoom + (width / 2, height / 2)).astype(int)

    normals = with_normals(frame).attrs["normals"].cpu().numpy()[order] @ axes.T
    # What is farther is darker, which sets a face apart from a parallel one behind it.
    nearness = (np.median(seen[order, 2]) / seen[order, 2:]) ** 0.8
    colors = 255 * ((_AMBIENT + normals @ _LIGHTS) * nearness).clip(0, 1)
    # Points are squares that about meet. They are in order of depth, so the last one is in front.
    side = int(np.ceil(2 * np.sqrt(width * height / len(order))))
    front = np.full((height, width), -1)
    for shift in np.ndindex(side, side):
        x, y = (pixels + shift - side // 2).T
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        np.maximum.at(front, (y[inside], x[inside]), np.flatnonzero(inside))
    return Image.fromarray(np.vstack([colors, _BACKGROUND]).astype(np.uint8)[front])
