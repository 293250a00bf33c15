"""Poses from a tree of named coordinate frames, as ROS's tf has them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamgeo.core.errors import InputError
from streamgeo.core.tensors import Array
from streamgeo.core.text import suggestion
from streamgeo.geometry.trajectory import Timeline, Trajectory, from_quaternions
from streamgeo.motion.rigid import inverse, se3_exp, se3_log

# A recorder starts and stops between messages, so its first and last scans may lie just outside
# the transforms. Those are carried on this far at a constant velocity.
_MARGIN_NS = 200_000_000


class TransformTree:
    """Coordinate frames, each with a fixed or a moving pose in its parent.

    Args:
        links: (child, parent, times_ns, rows), where each of the (T, 7) rows is x y z qx qy qz qw.
            `times_ns` is None for a fixed link. A child of None stands for any frame.
        world: The frame that poses lead to. By default it is "odom", in which a robot's pose
            never jumps, or else the root.
        name: What errors call the tree.
    """

    def __init__(self, links: Iterable[tuple[Any, ...]], world: str | None, name: str) -> None:
        self._parents: dict[str | None, str] = {}
        self._poses: dict[str | None, Array | Trajectory] = {}
        for child, parent, times_ns, rows in links:
            self._parents[child], poses = parent, from_quaternions(rows)
            is_fixed = times_ns is None or len(poses) == 1
            self._poses[child] = poses[-1] if is_fixed else _extended(times_ns, poses)
        self._world, self._name = world, name
        self._known = sorted({*filter(None, self._parents), *self._parents.values()})
        if world is not None and world not in self._known:
            raise self._unknown(world, "world=")

    @property
    def has_names(self) -> bool:
        """Whether the links say which frames they move."""
        return None not in self._parents

    def pose_of(self, coordinate_frame: str) -> Timeline:
        """Make the function from (...) times in nanoseconds to a frame's (..., 4, 4) poses."""
        start = coordinate_frame.lstrip("/") if self.has_names else None
        if start is not None and start not in self._known:
            raise self._unknown(start, "coordinate_frame=")
        up = self._to_root(start)
        down = self._to_root(self._world or ("odom" if "odom" in up[1:] else up[-1]))
        if up[-1] != down[-1]:
            raise InputError(
                f"No transforms in {self._name} join {start!r} to {down[0]!r}. Choose another "
                "world=, or give coordinate_frame= and extrinsics=."
            )
        paths = [name for name in up if name not in down], [name for name in down if name not in up]
        links = [[self._poses[name] for name in path] for path in paths]
        if self._world is None and not any(map(callable, links[0])):
            raise InputError(
                f"Nothing in {self._name} moves {start!r}: its transforms end at {up[-1]!r}. Give "
                f"coordinate_frame= and extrinsics=, or world={up[-1]!r} for a fixed sensor."
            )
        return _Path(*links)

    def _to_root(self, name: str | None) -> list[Any]:
        path = [name]
        while path[-1] in self._parents:
            if (parent := self._parents[path[-1]]) in path:
                raise InputError(f"The transforms in {self._name} make a loop through {parent!r}.")
            path.append(parent)
        return path

    def _unknown(self, name: str, option: str) -> InputError:
        hint = suggestion(name, self._known) or f" It has {', '.join(self._known[:40])}."
        return InputError(
            f"{self._name} has no transform for {name!r}.{hint} Choose with {option}."
        )


class _Path(Timeline):
    """The links `up` from a frame, and those `down` to the world from where the two meet."""

    def __init__(self, up: list[Any], down: list[Any]) -> None:
        self._sides = down, up

    def __call__(self, times_ns: Any) -> Array:
        ends = []
        for links in self._sides:
            pose = np.broadcast_to(np.eye(4), (*np.shape(times_ns), 4, 4))
            for link in links:
                pose = (link(times_ns) if callable(link) else link) @ pose
            ends.append(pose)
        return np.linalg.solve(ends[0], ends[1])


def _extended(times_ns: Array, poses: Array) -> Trajectory:
    """Sort the poses by time, and add one a margin beyond each end."""
    times_ns, order = np.unique(times_ns, return_index=True)
    poses, last = poses[order], len(order) - 1
    inner = np.searchsorted(times_ns, [times_ns[0] + _MARGIN_NS, times_ns[-1] - _MARGIN_NS])
    beyond = []
    for end, other in ((0, min(inner[0], last)), (last, max(inner[1] - 1, 0))):
        ratio = _MARGIN_NS / max(abs(times_ns[end] - times_ns[other]), _MARGIN_NS)
        beyond.append(poses[end] @ se3_exp(se3_log(inverse(poses[other]) @ poses[end]) * ratio))
    times_ns = np.r_[times_ns[0] - _MARGIN_NS, times_ns, times_ns[-1] + _MARGIN_NS]
    return Trajectory(times_ns, [beyond[0], *poses, beyond[1]])
