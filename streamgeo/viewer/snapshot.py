"""Pictures of frames, with no display and no graphics library."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamgeo.core.frame import Frame
from streamgeo.core.text import printable
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors, layout, obstacles

_BACKGROUND, _INK = (250, 250, 250), (30, 30, 30)
_TITLE_HEIGHT, _GAP = 34, 8
_MARGIN, _KEY_LINE = 6, 18
_MAX_POINTS = 500_000
# Lines are drawn this many times too large and then shrunk, which smooths them.
_FINER = 2


def picture(
    frame: Frame,
    width: int = 640,
    height: int = 480,
    *,
    color: str | None = None,
    camera: layout.Camera | None = None,
) -> Image.Image:
    """Render a frame with its objects and its colours' key, by default as the viewer opens it."""
    camera = camera or layout.View.of(frame).camera(width / height)
    shown = layout.thinned(frame, _MAX_POINTS)
    rgb, key = colors.colors_and_key(shown, color)
    image = _points(shown, rgb, camera, width, height)
    if found := obstacles.obstacles_of(frame):
        image = _with_obstacles(image, found, camera)
    classes = [(f"{count} {kind}", ink) for kind, ink, count in obstacles.counts(found)]
    _draw_key(image, key._replace(swatches=(*key.swatches, *classes)))
    return image


def png(frame: Frame) -> bytes:
    """Render a frame as a PNG file's bytes."""
    picture(frame).save(file := BytesIO(), format="PNG")
    return file.getvalue()


def side_by_side(pictures: Mapping[str, Image.Image]) -> Image.Image:
    """Put pictures in a row, each under its title."""
    widths = [image.width + _GAP for image in pictures.values()]
    height = max(image.height for image in pictures.values())
    sheet = Image.new("RGB", (sum(widths) - _GAP, height + _TITLE_HEIGHT), _BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=20)
    for place, (title, image) in enumerate(pictures.items()):
        left = sum(widths[:place])
        sheet.paste(image, (left, _TITLE_HEIGHT))
        pen.text((left + 6, 5), title, fill=_INK, font=font)
    return sheet


def _points(
    frame: Frame, rgb: colors.Array, camera: layout.Camera, width: int, height: int
) -> Image.Image:
    pixels, depths = camera.project(to_numpy(frame.points), width, height)
    order = np.argsort(-depths)
    x, y = pixels[order].T
    order = order[(x >= 0) & (x < width) & (y >= 0) & (y < height)]
    # Points are squares that about meet. They are in order of depth, so the last one is in front.
    room = np.sqrt(width * height / max(len(order), 1))
    side = int(np.clip(np.ceil(1.2 * room if frame.sensor.kind == "depth" else room / 3), 1, 6))
    front = np.full((height + side, width + side), -1)
    x, y = pixels[order].astype(int).T
    for down, right in np.ndindex(side, side):
        np.maximum.at(front, (y + down, x + right), np.arange(len(order)))
    front = front[side // 2 :, side // 2 :][:height, :width]
    return Image.fromarray(np.vstack([rgb[order], _BACKGROUND]).astype(np.uint8)[front])


def _with_obstacles(
    image: Image.Image, found: list[obstacles.Obstacle], camera: layout.Camera
) -> Image.Image:
    size = _FINER * image.width, _FINER * image.height
    fine = image.resize(size, Image.Resampling.NEAREST)
    pen, font = ImageDraw.Draw(fine), ImageFont.load_default(size=14 * _FINER)
    ends, inks = obstacles.lines(found, camera.up)
    pixels = camera.project(ends.reshape(-1, 3), *size)[0].reshape(-1, 4)
    for line, ink in zip(pixels, inks.tolist(), strict=True):
        if abs(line).max() < 1e5:
            pen.line(line.tolist(), fill=tuple(ink), width=3)
    for one in obstacles.labelled(found, camera, *image.size):
        x, y = camera.project(one.top(camera.up)[None], *size)[0][0]
        halo: Any = {"stroke_width": 2 * _FINER, "stroke_fill": _BACKGROUND}
        pen.text((x, y - 6 * _FINER), printable(one.text), _INK, font, "md", **halo)
    return fine.reduce(_FINER)


def _draw_key(image: Image.Image, key: colors.Key) -> None:
    if key.span is None and not key.swatches:
        return
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(size=14)
    title = printable(f"{key.title}   {key.ticks[0]} ")
    bar = 0 if key.span is None else pen.textlength(title + key.ticks[2], font) + 150
    # Swatches go on in a new line at the edge, and the key grows upward.
    left, line, places = _MARGIN + bar, 0, []
    for name, _ in key.swatches:
        width = 14 + pen.textlength(printable(name), font)
        if left > _MARGIN and left + width > image.width - _MARGIN:
            left, line = _MARGIN, line + 1
        places.append((left, line))
        left += width + 12
    top = image.height - 20 - line * _KEY_LINE
    pen.rectangle((0, top - 4, *image.size), fill=_BACKGROUND)
    if key.span is not None:
        pen.text((_MARGIN, top), title, _INK, font)
        left = _MARGIN + pen.textlength(title, font)
        ramp = Image.fromarray(colors.RAMP[None, ::2].repeat(12, 0).astype(np.uint8))
        image.paste(ramp, (int(left), top + 3))
        pen.text((left + 132, top), key.ticks[2], _INK, font)
    for (name, ink), (left, line) in zip(key.swatches, places, strict=True):
        y = top + line * _KEY_LINE
        pen.rectangle((left, y + 3, left + 10, y + 13), fill=ink)
        pen.text((left + 14, y), printable(name), _INK, font)
