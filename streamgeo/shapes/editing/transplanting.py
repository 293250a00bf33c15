"""Replacing part of a mesh by a patch of another (Sorkine and others, 2004)."""

from typing import Any

import numpy as np
import torch

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array
from streamgeo.graph.solvers import Anchored
from streamgeo.shapes.editing.editor import edit
from streamgeo.shapes.surfaces.arrays import checked_indices, coordinates_of, links_of
from streamgeo.shapes.surfaces.defects import check_mesh
from streamgeo.shapes.surfaces.domains import disc_of, interpolation
from streamgeo.shapes.surfaces.rings import Rings


def transplant(
    mesh: Mesh, region: Any, patch: Mesh, *, turn: float = 0.0, blend: float = 0.3
) -> Mesh:
    """Cut the faces among the vertices `region` out of `mesh`, and stitch `patch` in.

    The region and the patch each need a single boundary. The patch is moved and sized to fit.

    Args:
        turn: Degrees to turn the patch in the hole, anticlockwise from outside.
        blend: The fraction of its radius over which the old surface fades into it.
    Returns:
        The vertices that stay, in their order and places, and then those of the patch.
    """
    check_mesh(mesh)
    turn, blend = np.radians(options.number("turn", turn)), options.positive("blend", blend)
    points, faces = coordinates_of(mesh), mesh.faces.cpu().numpy()
    is_cut = np.isin(faces, checked_indices("region", region, len(points))).all(axis=1)
    if not is_cut.any():
        raise InputError("region holds no whole face. Give a larger one.")
    hole_places, rim = disc_of(Mesh(points, faces[is_cut]), "region")
    (places, loop), cut = disc_of(patch, "patch"), np.unique(faces[is_cut])
    places = places @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]

    # The old surface on the patch's vertices, with room left round it for the seam.
    inset = 1 / (1 + 2 * np.pi / min(len(rim), len(loop)))
    old = interpolation(hole_places[cut], inset * places) @ points[cut]
    given = coordinates_of(patch)
    growth = np.sqrt(old[loop].var(axis=0).sum() / given[loop].var(axis=0).sum())
    placed = coordinates_of(edit(Mesh(growth * given, patch.faces.cpu()), loop, old[loop]))
    seam = _seam(rim, hole_places[rim], loop + len(points), places[loop])
    faces = np.concatenate([faces[~is_cut], seam, patch.faces.cpu().numpy() + len(points)])

    before, after = np.concatenate([points, old]), np.concatenate([points, placed])
    rings = Rings(before, links_of(Mesh(before, faces)))
    fractions = np.r_[np.zeros(len(points)), (1 - np.linalg.norm(places, axis=1)) / blend].clip(
        0, 1
    )
    details = rings.umbrella @ before + fractions[:, None] * (rings.umbrella @ (after - before))
    free = (np.arange(len(after)) >= len(points)) & (rings.degrees > 0)
    system = Anchored(rings.umbrella.T @ rings.umbrella, free)
    after[free] = system.solve(after, rings.umbrella.T @ details)

    kept = np.ones(len(after), bool)
    kept[np.setdiff1d(cut, rim)] = False
    return Mesh(torch.from_numpy(after[kept]).to(mesh.vertices), (kept.cumsum() - 1)[faces])


def _seam(outer: Array, outer_places: Array, inner: Array, inner_places: Array) -> Array:
    """The faces between two anticlockwise loops, whose vertices have (L, 2) places on a circle."""
    vertices = np.r_[outer, inner]
    order = np.angle(np.r_[outer_places, inner_places] @ (1, 1j)).argsort()
    # Going round, each vertex makes a face with the latest one of either loop.
    latest = [vertices[order[side][-1]] for side in (order < len(outer), order >= len(outer))]
    faces = []
    for at in order:
        faces.append((latest[0], vertices[at], latest[1]))
        latest[int(at >= len(outer))] = vertices[at]
    return np.array(faces)
