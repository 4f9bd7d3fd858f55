# ros2 launch depthai_ros_driver camera.launch.py
# From depthai-ros 3 on, the file is driver.launch.py and rgb_topic is oak/rgb/image_raw.
/**:
  ros__parameters:
    rgb_topic: oak/rgb/image_rect
    depth_topic: oak/stereo/image_raw
    rectified: true
