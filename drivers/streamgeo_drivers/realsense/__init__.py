"""RealSense depth cameras, through pyrealsense2."""
