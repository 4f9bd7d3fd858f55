# ros2 launch zed_wrapper zed_camera.launch.py camera_model:=zed2i
# Before release 5.1 of the wrapper, rgb_topic is zed/zed_node/rgb/image_rect_color.
/**:
  ros__parameters:
    rgb_topic: zed/zed_node/rgb/color/rect/image
    depth_topic: zed/zed_node/depth/depth_registered
    rectified: true
