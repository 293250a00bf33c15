"""Pictures of meshes and clouds in given colours, with no display and no graphics library."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamgeo.core.mesh import Mesh, Shape, as_shape, points_of
from streamgeo.core.tensors import as_tensor

_PALETTE = np.array(
    [[78, 121, 167], [242, 142, 43], [225, 87, 89], [118, 183, 178], [89, 161, 79],
     [237, 201, 72], [176, 122, 161], [255, 157, 167], [156, 117, 95], [186, 176, 172]]
) / 255  # fmt: skip


def painted(
    panels: Mapping[str, tuple[Shape, Any]],
    *,
    eye: tuple[float, float, float] = (0.6, 1, 0.3),
    size: int = 360,
    columns: int = 4,
) -> Image.Image:
    """Each shape under its title, seen from the direction `eye` with z up.

    Beside each shape come integer labels or colours from 0 to 1, for each point or each face.
    """
    # Drawn at twice the size and reduced, which smooths the edges.
    side, columns = 2 * size, min(columns, len(panels))
    sheet = Image.new("RGB", (columns * side, -(-len(panels) // columns) * side), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=32)
    right = np.cross((0, 0, 1), eye)
    axes = np.stack([right, np.cross(right, eye), eye])
    axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    for place, (title, (shape, values)) in enumerate(panels.items()):
        shape, colors = as_shape(shape), as_tensor("values", values).cpu().numpy()
        colors = _PALETTE[colors % len(_PALETTE)] if colors.ndim == 1 else colors.clip(0, 1)
        corner = side * np.array([place % columns, place // columns])
        seen = points_of(shape).cpu().numpy() @ axes.T
        seen -= (seen.min(axis=0) + seen.max(axis=0)) / 2
        seen = seen * 0.42 * side / np.abs(seen[:, :2]).max() + (
            *corner + side * np.array([0.5, 0.54]),
            0,
        )
        if isinstance(shape, Mesh):
            faces = shape.faces.cpu().numpy()
            colors, polygons = (
                colors if len(colors) == len(faces) else colors[faces[:, 0]],
                seen[faces],
            )
            normals = np.cross(polygons[:, 1] - polygons[:, 0], polygons[:, 2] - polygons[:, 0])
            light = np.abs(normals[:, 2:]) / (
                np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
            )
            colors = colors * (0.5 + 0.5 * light)
        else:
            polygons = seen[:, None] + 3.5 * np.array(
                [[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]
            )
        for row in polygons[..., 2].mean(axis=1).argsort():
            pen.polygon(
                polygons[row, :, :2].ravel().tolist(), tuple((255 * colors[row]).astype(int))
            )
        pen.text(tuple(corner + 16), title, fill=(30, 30, 30), font=font)
    return sheet.reduce(2)
