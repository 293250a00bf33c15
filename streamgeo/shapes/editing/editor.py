"""Laplacian surface editing (Sorkine and others, 2004), refined as rigidly as possible."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.sparse.csgraph import connected_components

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Shape, as_shape
from streamgeo.core.tensors import Array, as_points
from streamgeo.graph.solvers import Anchored
from streamgeo.shapes.surfaces.arrays import (
    checked_indices,
    coordinates_of,
    links_of,
    with_coordinates,
)
from streamgeo.shapes.surfaces.defects import refuse_soup
from streamgeo.shapes.surfaces.rings import Rings, nearest_rotations, rings_around

# The factor of the coupled system takes about 2 GB at this size.
MAX_FREE = 50_000
STEPS = 3
# One or two handles leave the shape free to turn. This much of a plain Laplacian term holds it.
_REGULARIZATION = 1e-8
_MAX_RESPONSES = 256


def edit(mesh: Shape, handles: Any, targets: Any, *, region: Any = None, steps: int = STEPS) -> Any:
    """Deform a mesh or cloud so that its `handles` reach the (H, 3) `targets`; see `Editor`."""
    return _OneDrag(mesh, handles, region=region, steps=steps).drag(targets)


@usual_defaults
class Editor:
    """A mesh or a cloud whose systems are factored, so that each `drag` only substitutes.

    Args:
        handles: (H,) point indices, or a mask.
        region: The points that may move, likewise; by default all. Handles always do.
        steps: Rounds that restore lengths and turn the details further. With 0 the result
            is that of the linear system, in which each ring may also scale.

    Attributes:
        shape: The shape at rest.
        handles: (H,) point indices.
    """

    def __init__(
        self, shape: Shape, handles: Any, *, region: Any = None, steps: int = STEPS
    ) -> None:
        self.shape = as_shape(shape)
        refuse_soup(self.shape, "mesh")
        self._steps = options.integer("steps", steps, least=0, most=10_000)
        self._points, links = coordinates_of(self.shape), links_of(self.shape)
        self.handles = checked_indices("handles", handles, len(self._points))
        free = _free_points(links, self.handles, region)
        # Only the free points and two rings around them enter the energy.
        near = rings_around(links, free)
        near[self.handles] = True
        self._indices = np.flatnonzero(near)
        links, free = links[self._indices][:, self._indices], free[self._indices]
        self._held = np.flatnonzero(~free)
        self._centre = self._points[self._indices[self._held]].mean(axis=0)
        self._rings = rings = Rings(self._points[self._indices] - self._centre, links)
        self._linear = Anchored(_similarity_energy(rings), free & (rings.degrees > 0), width=3)
        # The rigid rounds would draw a lone handle out into a spike, so two rings go with it.
        lone = ~free & (links @ ~free == 0)
        self._rigid = Anchored(
            2 * rings.combinatorial, self._linear.free & ~rings_around(links, lone)
        )
        self._responses = self._find_responses()

    def drag(self, targets: Any) -> Any:
        """Deform the shape so that the handles reach the (H, 3) `targets`.

        Every drag starts from the shape at rest, so the same targets give the same result.
        """
        targets = as_points("targets", targets).cpu().double().numpy()
        if len(targets) != len(self.handles):
            raise InputError(
                f"There are {len(targets)} targets for {len(self.handles)} handles. Give one each."
            )
        points, rest = self._points.copy(), self._rings.points
        points[self.handles] = targets
        # What the held points do as a whole is taken out, so that it is exact at any angle.
        held = points[self._indices[self._held]]
        centre = held.mean(axis=0)
        scale, rotation = _common_motion(rest[self._held], held - centre)
        local = rest.copy()
        local[self._held] = (held - centre) @ rotation.T / scale
        local[self._linear.free] += self._linear_shifts(local - rest)
        for _ in range(self._steps):
            forces = self._rings.moments.T @ self._rings.rotations(local).reshape(-1, 3)
            local[self._rigid.free] = self._rigid.solve(local, forces)
        local = local @ (scale * rotation) + centre
        local[self._held] = held
        points[self._indices] = local
        return with_coordinates(self.shape, points)

    def _linear_shifts(self, shifts: Array) -> Array:
        """How the free points follow the held ones, given (N, 3) `shifts` of those."""
        if self._responses is not None:
            (basis, responses), held = self._responses, shifts[self._held]
            weights = basis.T @ held
            if np.abs(basis @ weights - held).max() < 1e-5 * np.abs(self._rings.points).max():
                return (weights.ravel().astype(np.float32) @ responses).reshape(-1, 3)
        return self._linear.solve(shifts.ravel()).reshape(-1, 3)

    def _find_responses(self) -> tuple[Array, Array] | None:
        """The affine motions of each patch of held points, with the substitution done for each.

        Handles nearly always move in such a way, and a sum of these is many times faster.
        """
        rings, held = self._rings, self._held
        count, patches = connected_components(rings.links[held][:, held])
        if 3 * np.bincount(patches).clip(max=4).sum() > _MAX_RESPONSES:
            return None
        affine = np.c_[rings.points[held], np.ones(len(held))]
        basis = np.hstack([orth(affine * (patches == patch)[:, None]) for patch in range(count)])
        motions = np.zeros((len(rings.points), basis.shape[1]))
        motions[held] = basis
        responses = self._linear.solve(np.kron(motions, np.eye(3)))
        return basis, responses.T.astype(np.float32, order="C")


class _OneDrag(Editor):
    def _find_responses(self) -> None:
        """Skip the precomputed responses, which cost more than one drag saves."""


def _free_points(links: sparse.csr_array, handles: Array, region: Any) -> Array:
    """(N,) mask of the points that follow the handles."""
    count = links.shape[0]
    if len(handles) == 0:
        raise InputError("handles is empty. Give at least one point to move.")
    if (uses := np.bincount(handles)).max() > 1:
        raise InputError(f"handles has point {uses.argmax()} more than once. Give each once.")
    free = np.full(count, region is None)
    free[[] if region is None else checked_indices("region", region, count)] = True
    free[handles] = False
    if free.sum() > MAX_FREE:
        raise InputError(
            f"{free.sum():,} points may move, past the limit of {MAX_FREE:,}. Give a region, or "
            "a coarser shape."
        )
    pieces = connected_components(links)[1]
    loose = np.flatnonzero(~np.isin(pieces, pieces[~free]) & (links.sum(axis=1) > 0))
    if len(loose):
        raise InputError(
            f"The component that holds point {loose[0]} has no handle, so nothing says where it "
            "goes. Put a handle on it, or give a region that leaves it out."
        )
    return free


def _similarity_energy(rings: Rings) -> Any:
    """(3 N, 3 N) form of the sum of |T delta - L v|^2, with each T fitted to its ring of v.

    About a ring's middle the least squares for T's scale s and turn h fall apart. With offsets p
    and new points q: s = sum(p . q) / sum(p . p), and h = inertia^-1 sum(p x q).
    """
    count, details = len(rings.points), rings.umbrella @ rings.points
    members = sparse.csr_array(rings.links + sparse.eye_array(count))
    owners = np.arange(count).repeat(np.diff(members.indptr))
    middles = members @ rings.points / (rings.degrees[:, None] + 1)
    offsets = rings.points[members.indices] - middles[owners]
    spreads = np.add.reduceat(offsets[:, :, None] * offsets[:, None], members.indptr[:-1])
    sizes = spreads.trace(axis1=1, axis2=2)[:, None, None] + 1e-300
    inverses = np.linalg.inv((1 + 1e-12) * np.eye(3) - spreads / sizes) / sizes
    scaling = (details[:, :, None] / sizes)[owners] * offsets[:, None]
    turning = (_crossing(details) @ inverses)[owners] @ _crossing(offsets)
    plain = sparse.kron(rings.umbrella, np.eye(3), format="bsr")
    errors = sparse.bsr_array((scaling - turning, members.indices, members.indptr)) - plain
    return errors.T @ errors + _REGULARIZATION * (plain.T @ plain)


def _crossing(vectors: Array) -> Array:
    """(N, 3, 3) matrices that take x to `vectors` x x."""
    return np.cross(np.eye(3), vectors[:, None])


def _common_motion(rest: Array, moved: Array) -> tuple[float, Array]:
    """The scale and (3, 3) rotation from one centred set of (C, 3) points to another.

    The scale is the least that every gap shares, so it is 1 if any part has kept its size.
    """
    before, after = (np.linalg.norm(x - np.roll(x, 1, axis=0), axis=1) for x in (rest, moved))
    ratios = after[before > 0] / before[before > 0]
    scale = np.clip(1, ratios.min(), ratios.max()) if ratios.any() else 1
    return float(scale), nearest_rotations((rest.T @ moved)[None])[0]
