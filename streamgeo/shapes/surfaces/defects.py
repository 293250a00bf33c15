"""What is wrong with a mesh, in words that name the place and the remedy."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, merge_duplicate_vertices
from streamgeo.shapes.surfaces.laplacian import THINNEST, face_cotangents

_MERGE_ADVICE = "First merge equal vertices, as sg.read_mesh does for STL."


def mesh_defects(mesh: Mesh) -> dict[str, str]:
    """Describe each defect of the mesh in a sentence, by name.

    The names are "empty", "unused", "zero-area", "non-manifold", "misoriented", "open" and
    "disconnected".
    """
    faces, count = mesh.faces.cpu().numpy(), len(mesh.vertices)
    if len(faces) == 0:
        return {"empty": "It has no faces. Give a mesh with triangles."}
    cotangents = face_cotangents(mesh.vertices.double()[mesh.faces])[0].cpu().numpy()
    # The cotangents sum to the squared edges over four times the area.
    flat = np.flatnonzero((cotangents.sum(axis=1) > 0.49 / THINNEST) | ~cotangents.any(axis=1))
    tails, heads = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(tails, heads) * count + np.maximum(tails, heads)
    keys, edge_of, uses = np.unique(keys, return_inverse=True, return_counts=True)
    edges = np.stack(np.divmod(keys, count), axis=1)
    same_way = (uses == 2) & (np.bincount(edge_of, np.sign(heads - tails)) != 0)
    labels = connected_components(sparse.coo_array((uses, edges.T), shape=(count, count)))[1]
    pieces = len(np.unique(labels[tails]))
    unused = np.flatnonzero(np.bincount(tails, minlength=count) == 0)
    kinds = {
        "unused": (unused, "unused vertices, which belong to no face", "Remove them"),
        "zero-area": (flat, "zero-area faces", "Collapse or remove them"),
        "non-manifold": (
            edges[uses > 2],
            "non-manifold edges, which more than two faces share",
            "Remove the extra faces",
        ),
        "misoriented": (
            edges[same_way],
            "edges between faces that are wound opposite ways",
            "Wind all faces the same way",
        ),
        "open": (edges[uses == 1], "open edges, which have only one face", "Fill the holes"),
    }
    found = {
        name: f"It has {what}: {len(places):,}, such as {places[0].tolist()}. {remedy}."
        for name, (places, what, remedy) in kinds.items()
        if len(places)
    }
    if pieces > 1:
        remedy = _MERGE_ADVICE if _is_soup(mesh) else "Give one at a time."
        found["disconnected"] = f"It is in {pieces:,} disconnected pieces. {remedy}"
    return found


def refuse_soup(shape: Mesh | Frame, name: str) -> None:
    """Raise for a triangle soup, whose faces would come apart if vertices moved."""
    if isinstance(shape, Mesh) and _is_soup(shape):
        raise InputError(f"{name} is a soup of disconnected faces. {_MERGE_ADVICE}")


def _is_soup(mesh: Mesh) -> bool:
    return not merge_duplicate_vertices(mesh)[0].faces.equal(mesh.faces)


def check_mesh(mesh: Any, *refused: str, name: str = "mesh") -> Mesh:
    """Return `mesh`, or raise unless it has faces and none of the `refused` `mesh_defects`."""
    if not isinstance(mesh, Mesh):
        raise InputError(f"{name} must be an sg.Mesh, not {type(mesh).__name__}.")
    found = [text for kind, text in mesh_defects(mesh).items() if kind in ("empty", *refused)]
    if found:
        raise InputError(f"{name} cannot be used. {' '.join(found)}")
    return mesh
