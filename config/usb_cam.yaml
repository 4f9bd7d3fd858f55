# ros2 run usb_cam usb_cam_node_exe --ros-args -p camera_info_url:=file:///PATH/camera.yaml
/**:
  ros__parameters:
    rgb_topic: image_raw
    depth_topic: none
