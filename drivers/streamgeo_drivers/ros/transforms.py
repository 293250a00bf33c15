"""The poses in a bag: /tf, /tf_static, and topics of odometry or of poses."""

from collections import defaultdict
from typing import Any

import numpy as np

from streamgeo import InputError
from streamgeo_drivers.ros.messages import nanoseconds
from streamgeo_drivers.ros.reader import Bag

_TF = ("TFMessage", "tfMessage")
_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")

Link = tuple[str | None, str, Any, Any]


def links_in(bag: Bag, topic: str | None) -> list[Link]:
    """Read each coordinate frame's (child, parent, times_ns, rows); later ones replace earlier.

    Args:
        topic: One of poses, which takes the place of /tf for its own child. By default the bag's
            one topic of odometry does so if /tf does not have that child.
    """
    trees = [name for name in bag.types if bag.kind(name) in _TF]
    others = [name for name in bag.types if bag.kind(name) in _POSES]
    if topic in trees:
        return _links(bag, [topic, *filter(_is_static, set(trees) - {topic})])
    if topic is not None and topic not in others:
        raise _choice_error(bag, f"has no poses on {topic!r}", [*trees, *others])
    links = _links(bag, trees)
    if topic is not None:
        return [*links, *_links(bag, [topic])]
    likely = [name for name in others if bag.kind(name) == "Odometry"]
    has_motion = any(times is not None for _, _, times, _ in links)
    if not has_motion and not likely:
        likely = others
    if len(likely) == 1:
        return [*_links(bag, likely), *links]
    if not has_motion and (likely or not links):
        raise _choice_error(bag, "has several topics of poses", others)
    return links


def _links(bag: Bag, topics: list[str]) -> list[Link]:
    samples = defaultdict(list)
    for topic, recorded_ns, message in bag.messages(*topics):
        for stamped in getattr(message, "transforms", [message]):
            # ROS 1 allows a leading slash, which tf2 takes off.
            child = getattr(stamped, "child_frame_id", "").lstrip("/") or None
            key = child, stamped.header.frame_id.lstrip("/"), _is_static(topic)
            samples[key].append((nanoseconds(stamped.header.stamp) or recorded_ns, _row(stamped)))
    links = []
    for (child, parent, is_static), pairs in samples.items():
        times, rows = map(np.array, zip(*pairs, strict=True))
        # As tf2 does, pass over what a node sends before it has a pose.
        is_valid = np.isfinite(rows).all(axis=1) & (abs((rows[:, 3:] ** 2).sum(axis=1) - 1) < 0.1)
        if is_valid.any():
            links.append((child, parent, None if is_static else times[is_valid], rows[is_valid]))
    return links


def _row(stamped: Any) -> tuple[float, ...]:
    if hasattr(stamped, "transform"):
        place, turn = stamped.transform.translation, stamped.transform.rotation
    else:
        pose = getattr(stamped.pose, "pose", stamped.pose)
        place, turn = pose.position, pose.orientation
    return place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w


def _is_static(topic: str) -> bool:
    return topic.endswith("_static")


def _choice_error(bag: Bag, problem: str, usable: list[str]) -> InputError:
    if not usable:
        return InputError(f"{bag.path} has no /tf, odometry or poses. Use ops.odometry().")
    listed = ", ".join(f"{name} ({bag.kind(name)})" for name in sorted(usable))
    return InputError(f"{bag.path} {problem}. Pass topic= with one of: {listed}.")
