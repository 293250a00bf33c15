"""What a simulated sensor looks at, and from where."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array
from streamgeo.sim.objects import OBJECTS
from streamgeo.sim.rays import RayCaster
from streamgeo.sim.surfaces import Surface, merge, turn

LABELS = ("other", "ground", "ceiling", *OBJECTS)


def look_at(eye: ArrayLike, target: ArrayLike, *, roll: float = 0.0) -> Array:
    """Build the (4, 4) pose at `eye` whose x axis points at `target`, with y left and z up.

    `roll` turns it about that axis, in degrees.
    """
    pose = np.eye(4)
    pose[:3, 3] = options.array("eye", eye, (3,))
    x, y, z = options.array("target", target, (3,)) - pose[:3, 3]
    if x == y == z == 0:
        raise InputError("eye and target are the same point. Move one of them.")
    aim = turn(2, np.arctan2(y, x)) @ turn(1, -np.arctan2(z, np.hypot(x, y)))
    pose[:3, :3] = aim @ turn(0, np.radians(options.number("roll", roll)))
    return pose


class Scene:
    """A mesh to scan, in metres with z up.

    Attributes:
        mesh: Everything in the scene.
        face_labels: (F,) what each face belongs to, as a position in `LABELS`.
        label: The kind of scene, which its scans carry as their `label`.
        pose: (4, 4) where a sensor stands unless it is told otherwise; see `look_at`. By
            default, where the whole mesh is in view.
    """

    def __init__(
        self,
        mesh: Mesh,
        *,
        face_labels: Any = None,
        label: str | None = None,
        pose: ArrayLike | None = None,
    ) -> None:
        if not isinstance(mesh, Mesh) or len(mesh.faces) == 0:
            raise InputError(f"mesh must be an sg.Mesh with at least one face, not {mesh!r}.")
        count = len(mesh.faces)
        labels = np.zeros(count) if face_labels is None else face_labels
        self.mesh, self.label = mesh, label
        self.face_labels = options.array("face_labels", labels, (count,)).astype(np.int32)
        if pose is None:
            low, high = (corner.cpu().numpy() for corner in mesh.vertices.aminmax(dim=0))
            middle, size = (low + high) / 2, np.linalg.norm(high - low)
            pose = look_at(middle + size * np.array([1.2, -0.6, 0.4]), middle)
        self.pose = options.affine("pose", pose)

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(self.mesh.vertices.cpu().numpy()[self.mesh.faces.cpu().numpy()])


def assemble(parts: list[tuple[str, Surface]], label: str, pose: Array) -> Scene:
    """Build a scene from surfaces that each have one of `LABELS`."""
    labels = np.repeat([LABELS.index(name) for name, _ in parts], [len(s.faces) for _, s in parts])
    mesh = merge(surface for _, surface in parts).mesh()
    return Scene(mesh, face_labels=labels, label=label, pose=pose)
