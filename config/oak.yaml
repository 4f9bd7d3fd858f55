# ros2 launch depthai_ros_driver camera.launch.py
/**:
  ros__parameters:
    rgb_topic: oak/rgb/image_rect
    depth_topic: oak/stereo/image_raw
    rectified: true
