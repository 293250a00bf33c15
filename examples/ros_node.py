"""A ROS 2 node that takes a LiDAR's clouds and publishes tracked obstacles.

    python examples/ros_node.py --ros-args -r points:=/ouster/points

It publishes ~/points without the ground, ~/detections, ~/markers, and its odometry on /tf. If the
LiDAR's frame has a parent there already, as under robot_state_publisher, leave out the last.
"""

import threading
from contextlib import suppress
from functools import partial

import rclpy
import streamgeo_drivers as ros
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

import streamgeo as sg
from streamgeo import ops

CHAIN = (
    ops.odometry(),
    ops.remove_ground(),
    ops.split_objects(),
    ops.classify("objects"),
    ops.track(),
)


def main():
    rclpy.init()
    node = rclpy.create_node("streamgeo")
    outputs = [
        (node.create_publisher(TFMessage, "/tf", 10), partial(ros.to_tf, parent="odom")),
        (node.create_publisher(PointCloud2, "~/points", 1), ros.to_pointcloud2),
        (node.create_publisher(Detection3DArray, "~/detections", 1), ros.to_detections),
        (node.create_publisher(MarkerArray, "~/markers", 1), ros.to_markers),
    ]
    # The callback returns at once, and the chain takes the newest cloud whenever it is free.
    source = sg.CallbackSource()
    node.create_subscription(
        PointCloud2,
        "points",
        lambda message: source.push(ros.from_pointcloud2(message)),
        qos_profile_sensor_data,
    )

    def spin():
        try:
            with suppress(ExternalShutdownException):
                rclpy.spin(node)
        finally:
            source.finish()

    threading.Thread(target=spin, daemon=True).start()
    with suppress(KeyboardInterrupt):
        for frame in sg.live(source, timeout=None).pipe(*CHAIN):
            for publisher, convert in outputs:
                publisher.publish(convert(frame))
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
