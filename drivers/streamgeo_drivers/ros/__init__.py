"""ROS 1 and ROS 2 messages and bags, through rosbags. No ROS installation is needed."""
