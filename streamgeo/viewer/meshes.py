"""Meshes as frames that keep their faces, so that they can be played and coloured like clouds."""

import re
from pathlib import Path

from torch import Tensor

from streamgeo.core.disk import reading
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.results import Depends, Result
from streamgeo.io import files

FACES = Result("drawn_faces", Tensor, Depends.POINTS, saved=False)


def drawable(shape: Cloud | Mesh) -> Frame:
    """Make a frame of a cloud, or of a mesh's vertices with its `FACES`."""
    if not isinstance(shape, Mesh):
        return as_frame(shape)
    return shape.to_frame().with_result(FACES, shape.faces if len(shape.faces) else None)


def has_faces(path: Path) -> bool:
    """Tell whether a file is a mesh, without parsing what may be a large cloud."""
    suffix = path.suffix.lower()
    if suffix not in files.MESHES or suffix == ".stl":
        return suffix == ".stl"
    with reading(path), path.open("rb") as file:
        if suffix == ".obj":
            return any(line.startswith((b"f ", b"f\t")) for line in file)
        start = re.sub(rb"#.*", b"", file.read(1 << 16))
    return bool(re.search(rb"element\s+face\s+0*[1-9]|OFF\s*\d+\s+0*[1-9]", start))
