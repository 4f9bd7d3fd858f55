# ros2 launch orbbec_camera gemini_330_series.launch.py depth_registration:=true
/**:
  ros__parameters:
    rgb_topic: camera/color/image_raw
    depth_topic: camera/depth/image_raw
