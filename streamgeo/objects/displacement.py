"""Proof that an object has moved: rays have gone through where it was, or where it now is.

The outline of a piece of wall slides as shadows and beams pass over it, but the wall stays solid.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.levelled import levelled
from streamgeo.kernels.cpu.panorama import seen_through
from streamgeo.kernels.panorama import panorama

# Seconds between the views that are kept, and how many views back the latest is compared.
_SPACING, _LAGS = 0.08, (1, 3, 8)


class _View(NamedTuple):
    """One frame's `panorama`, the (4, 4) pose of that, and (M, 3, S) points of its tracks `ids`."""

    time: float
    pose: Array
    image: Array
    rows: tuple[float, float]
    ids: Array
    points: Array


class Views:
    """The last second or so of a stream's frames, as their sensor saw them."""

    def __init__(self) -> None:
        self._kept: deque[_View] = deque(maxlen=max(_LAGS))

    def displaced(
        self, frame: Frame, time: float, ids: Array, points: Array, asked: Array
    ) -> Array | None:
        """Add a frame with a pose, and say how much of each object has left or come to free space.

        Args:
            ids, points: (M,) tracks and (M, S, 3) points of theirs in the frame.
            asked: (M,) mask of those to look at. The others get 0.
        Returns:
            (M,) fractions, or None if the frame is not what one sensor saw.
        """
        assert frame.pose is not None
        view, pose = levelled(frame), np.eye(4)
        if not view.is_scan:
            return None
        places, image = (part.cpu().numpy() for part in panorama(view.points))
        pose[:3, :3], pose[:3, 3] = view.axes.T, view.origin
        local = (view.axes @ (points.mT - view.origin[:, None])).astype(np.float32, order="C")
        rows = float(places[1].min()), float(places[1].max())
        now = _View(time, frame.pose.numpy() @ pose, image, rows, ids, local)
        found, some = np.zeros(len(ids)), np.flatnonzero(asked)
        for then in (self._kept[-lag] for lag in {min(n, len(self._kept)) for n in _LAGS} if lag):
            # The sensor looks at least wherever it has seen something.
            rows = min(now.rows[0], then.rows[0]), max(now.rows[1], then.rows[1])
            change = np.linalg.solve(then.pose, now.pose)
            came = seen_through(now.points, some, change, then.image, *rows)
            mine, theirs = np.nonzero(ids[some, None] == then.ids)
            left = seen_through(then.points, theirs, np.linalg.inv(change), now.image, *rows)
            came[mine] = np.maximum(came[mine], left)
            found[some] = np.maximum(found[some], came)
        if not self._kept or time - self._kept[-1].time >= _SPACING:
            self._kept.append(now)
        return found
