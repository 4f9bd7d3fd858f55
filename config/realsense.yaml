# ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true
# For a D405 before release 4.57 of the driver, rgb_topic is camera/camera/color/image_rect_raw.
/**:
  ros__parameters:
    rgb_topic: camera/camera/color/image_raw
    depth_topic: camera/camera/aligned_depth_to_color/image_raw
