"""Drivers for sensors and their captures. Each vendor's library is imported on first use."""

from streamgeo_drivers.ouster.sensor import Ouster
from streamgeo_drivers.realsense.camera import RealSense
from streamgeo_drivers.ros.images import from_depth_image
from streamgeo_drivers.ros.messages import from_livox, from_pointcloud2
from streamgeo_drivers.ros.publishing import to_detections, to_markers, to_pointcloud2, to_tf
from streamgeo_drivers.velodyne.sensor import Velodyne

__all__ = [
    "Ouster",
    "RealSense",
    "Velodyne",
    "from_depth_image",
    "from_livox",
    "from_pointcloud2",
    "to_detections",
    "to_markers",
    "to_pointcloud2",
    "to_tf",
]
