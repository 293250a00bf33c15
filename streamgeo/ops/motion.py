"""Operators for sensors that move: finding or taking poses, and using them."""

import os
from collections.abc import Collection, Sequence, Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import reactivex
from numpy.typing import ArrayLike
from reactivex import Observable

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.geometry.deskew import deskew as deskew_frame
from streamgeo.geometry.deskew import pose_lookup
from streamgeo.geometry.trajectory import PoseAt, Trajectory, as_rigid
from streamgeo.io.trajectories import read_trajectory
from streamgeo.motion.odometry import Odometry
from streamgeo.motion.poses import (
    Deskewer,
    Extrinsics,
    PoseList,
    to_named_frame,
    with_pose,
    with_timed_pose,
)
from streamgeo.motion.poses import to_world as frame_to_world
from streamgeo.motion.transform_tree import TransformTree
from streamgeo.motion.voxel_map import DEFAULT_ATTRS, DEFAULT_MAX_POINTS, VoxelMap
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Method, Operator, lift, lift_stateful
from streamgeo.stream.drivers import plugins
from streamgeo.stream.runtime.operator import Observer, Scheduler, Subscription
from streamgeo.stream.runtime.stages import Stage


@factory
def odometry() -> Operator:
    """Set each frame's `pose` by aligning it with a map of the frames before it.

    The world is the first frame's coordinates. A scan with point times is also deskewed.
    `frame.odometry` says whether it is lost, and which directions the scene does not show.
    """
    return lift_stateful("odometry", Odometry, memory=None)


@factory
def poses(
    poses: PoseAt | ArrayLike | disk.PathLike,
    *,
    times_ns: Sequence[int] | None = None,
    extrinsics: ArrayLike | None = None,
    topic: str | None = None,
    world: str | None = None,
    coordinate_frame: str | None = None,
) -> Operator:
    """Set each frame's `pose` from your own, which lead to a fixed world.

    Args:
        poses: (T, 4, 4) matrices, one for each frame or at `times_ns` on the frames' clock; one
            (4, 4) for all frames; a function from such a time to one; a KITTI or TUM file; or a
            ROS bag.
        extrinsics: (4, 4) from the points' coordinates to those of the body that the poses are of.
            By default a KITTI or TUM file's are the sensor's, and others the points' own.
        topic: In a bag, one of odometry or of poses to follow in place of /tf.
        world: In a bag, the fixed coordinate frame. By default "odom", or else the tree's root.
        coordinate_frame: In a bag, the body's name. By default it is the frames' own.
    """
    own = None if extrinsics is None else options.affine("extrinsics", extrinsics)
    mount = np.eye(4) if own is None else own
    of_bag = {"topic": topic, "world": world, "coordinate_frame": coordinate_frame}
    given = [
        name for name, value in of_bag.items() if value is not None and options.text(name, value)
    ]
    path = disk.as_path(poses) if isinstance(poses, str | os.PathLike) else None
    if path and times_ns is not None:
        raise InputError(f"times_ns is for poses in an array, not for {path}.")
    with disk.reading(path):
        read_transforms = path and plugins.transform_reader(path)
    if read_transforms:
        tree = TransformTree(read_transforms(path, topic=topic), world, str(path))
        return _from_tree(tree, coordinate_frame, own)
    if given:
        raise InputError(f"{given[0]} is an option for poses from a ROS bag.")
    if path:
        return _from_file(path, own)
    source: Any = poses
    if callable(source):
        method = partial(with_timed_pose, pose_at=pose_lookup(source, times_ns), extrinsics=mount)
        # Not warmed: the user's function would be asked about a made-up time.
        return lift("poses", method, warm=False)
    if times_ns is None and _is_one_matrix(source):
        return lift("poses", partial(with_pose, pose=as_rigid([source])[0] @ mount), warm=False)
    matrices = as_rigid(source)
    to_body = Extrinsics(matrices, "The array", own, of_sensor=False)
    if times_ns is None:
        return _listed(matrices, "The array", to_body)
    trajectory = Trajectory(times_ns, matrices)
    return lift("poses", lambda f: with_timed_pose(f, trajectory, to_body(f)), warm=False)


def _is_one_matrix(poses: Any) -> bool:
    return isinstance(poses, Sized) and len(poses) in (3, 4) and np.shape(poses[0]) == (4,)  # type: ignore[index]


def _from_file(path: Path, extrinsics: Array | None) -> Operator:
    matrices, times_ns = read_trajectory(path)
    to_body = Extrinsics(matrices, str(path), extrinsics, of_sensor=True)
    if times_ns is None or len(times_ns) == 1:
        return _listed(matrices, str(path), to_body)
    trajectory = Trajectory(times_ns, matrices)

    def method(frame: Frame) -> Frame:
        position, mount = frame.position, to_body(frame)
        # As `save_trajectory` writes for a folder whose frames have no times.
        if frame.timestamp_ns is None and position and position[1] == len(matrices):
            return with_pose(frame, matrices[position[0]] @ mount)
        return with_timed_pose(frame, trajectory, mount)

    return lift("poses", method, warm=False)


def _from_tree(tree: TransformTree, body: str | None, extrinsics: Array | None) -> Operator:
    def method(frame: Frame) -> Frame:
        mount = extrinsics
        if mount is None:
            mount = to_named_frame(frame) if tree.has_names and not body else np.eye(4)
        return with_timed_pose(frame, tree.pose_of(body or frame.sensor.coordinate_frame), mount)

    return lift("poses", method, warm=False)


def _listed(matrices: Array, name: str, to_body: Extrinsics) -> Operator:
    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        method = PoseList(matrices, name, to_body)

        def finish() -> None:
            try:
                method.finish()
            except InputError as error:
                observer.on_error(error)
            else:
                observer.on_completed()

        checked = reactivex.Observer(observer.on_next, observer.on_error, finish)
        return lift("poses", method).connect(stage, frames, checked, scheduler)

    return Operator("poses", connect)


@factory
def deskew(
    poses: PoseAt | ArrayLike | None = None, *, times_ns: Sequence[int] | None = None
) -> Operator:
    """Move each point of a scan to where it would have been seen at the frame's timestamp.

    Put it before anything that merges points, since it needs each point's `time`. A scan that was
    deskewed before, as by `odometry`, passes unchanged.

    Args:
        poses: By default each frame's own `pose`. Or, from the points' coordinates to a fixed
            world: (T, 4, 4) matrices at `times_ns`, or a function from a time in nanoseconds to
            one. Times are on the frames' clock.
    """
    if poses is None and times_ns is None:
        return lift_stateful("deskew", Deskewer, warm=False, memory=1)
    pose_at = pose_lookup(poses, times_ns)
    # Not warmed: the user's function would be asked about a made-up time.
    return lift("deskew", partial(deskew_frame, pose_at=pose_at), warm=False)


@factory
def to_world() -> Operator:
    """Transform each frame by its `pose`, which then becomes the identity."""
    return lift("to_world", frame_to_world)


@factory
def accumulate(
    size: float,
    *,
    radius: float | None = None,
    max_points: int = DEFAULT_MAX_POINTS,
    attrs: Collection[str] = DEFAULT_ATTRS,
) -> Operator:
    """Replace each frame by the map so far: voxels of `size` metres, in the world's coordinates.

    Frames need a `pose`. What has moved away is cleared when later rays pass through its place.

    Args:
        radius: What is farther from the sensor than this is forgotten. By default it is the
            greatest range yet measured. It may be infinite.
        max_points: Beyond this many, the farthest are forgotten.
        attrs: Attributes to keep, as of each voxel's last sighting.
    """
    start = partial(VoxelMap, size, radius=radius, max_points=max_points, attrs=attrs)
    start()  # It checks the options.

    def warm_up() -> Method:
        return lambda frame: start()(with_pose(frame, np.eye(4)))

    return replace(lift_stateful("accumulate", start, memory=None), warm_up=warm_up)
