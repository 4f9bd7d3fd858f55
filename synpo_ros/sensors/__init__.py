"""Frames from cameras: image files, ROS messages and bags."""
