"""Random points on a mesh."""

import numpy as np

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh


def sample_faces(mesh: Mesh, count: int, rng: np.random.Generator) -> tuple[Frame, float]:
    """Draw `count` points by area, on the CPU, with their faces' `normals`; and give the area."""
    corners = mesh.vertices[mesh.faces].cpu().numpy()
    edges = (corners[:, 1:] - corners[:, :1]).astype(np.float64)
    normals = np.cross(edges[:, 0], edges[:, 1])
    areas = np.linalg.norm(normals, axis=1) / 2
    if areas.sum() == 0:
        raise InputError("The mesh has no area to sample: it needs a face that is not a line.")
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    offsets = np.einsum("ne,ned->nd", rng.dirichlet((1, 1, 1), count)[:, 1:], edges[faces])
    points = (corners[faces, 0] + offsets).astype(corners.dtype)
    normals = normals[faces] / (2 * areas[faces, None])
    return Frame(points, {"normals": normals.astype(np.float32)}), float(areas.sum())
