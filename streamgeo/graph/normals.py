"""Surface normals."""

from typing import NamedTuple

import numpy as np

from streamgeo import kernels
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.results import Depends, Result
from streamgeo.core.threads import serial_torch
from streamgeo.graph.knn import DEFAULT_K, check_k, graph_of
from streamgeo.kernels.devices import constant
from streamgeo.kernels.planes import Planes

# Metres, within which a scanner has its nearest point.
_SENSOR_REACH = 1000.0


class _Fit(NamedTuple):
    k: int
    viewpoint: tuple[float, ...]
    planes: Planes


# The normals and the denoiser need the same planes, so they are fitted once.
_LOCAL_PLANES = Result("local_planes", _Fit, Depends.POINTS | Depends.COORDINATES, saved=False)


@serial_torch
def with_normals(frame: Cloud, k: int = DEFAULT_K) -> Frame:
    """Estimate (N, 3) float32 unit `normals` that face the sensor, and add them to the frame.

    Each is that of the best plane through the point and its `k` nearest others. A survey has no
    sensor at its origin, so its normals face up.
    """
    frame = as_frame(frame)
    frame, graph = graph_of(frame, check_k(k, least=2))
    fit = _fit(frame, graph)
    normals = fit.planes.normals
    if is_survey(frame):
        up = constant(tuple(frame.sensor.up), normals.dtype, normals.device)
        normals = normals.where((normals * up).sum(dim=1, keepdim=True) >= 0, -normals)
    frame = frame.replace(attrs={**frame.attrs, "normals": normals})
    return frame.with_result(_LOCAL_PLANES, fit)


def is_survey(frame: Frame) -> bool:
    """Tell whether a cloud is in map coordinates, and so was not seen from its viewpoint.

    `info["survey"]` decides if it is there. Otherwise a cloud of no known sensor is a survey if it
    has a CRS, or lies far from the viewpoint for its size.
    """
    if frame.sensor.kind != "unknown" or "survey" in frame.info or len(frame) == 0:
        return bool(frame.info.get("survey"))
    if "crs_wkt" in frame.info and not frame.sensor.viewpoint.any():
        return True
    low, high = frame.bounds.cpu().numpy() - frame.sensor.viewpoint
    gap = np.linalg.norm(np.clip(0, low, high))
    return bool(gap > max(_SENSOR_REACH, 5 * np.linalg.norm(high - low)))


def planes_of(frame: Frame, graph: Graph) -> Planes:
    """Fit the plane through each point and its neighbours in the frame's k-NN `graph`."""
    return _fit(frame, graph).planes


def _fit(frame: Frame, graph: Graph) -> _Fit:
    viewpoint, known = tuple(frame.sensor.viewpoint), frame.result(_LOCAL_PLANES)
    if known is not None and (known.k, known.viewpoint) == (graph.k, viewpoint):
        return known
    return _Fit(graph.k, viewpoint, kernels.fit_planes(frame.points, graph.indices, viewpoint))
