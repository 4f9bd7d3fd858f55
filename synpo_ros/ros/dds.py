"""The cure for Fast DDS's lost images, for the cameras that this package plays itself."""

import os

from synpo_ros.resources import shipped_file

_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


def image_profile_environment() -> dict[str, str]:
    """The variables to set before ROS starts; none if the user has a profile already."""
    if any(name in os.environ for name in _VARIABLES):
        return {}
    # Kilted warns about the older name, and earlier releases know no other.
    names = _VARIABLES[1:] if os.environ.get("ROS_DISTRO", "") >= "kilted" else _VARIABLES
    return dict.fromkeys(names, str(shipped_file("config/fastdds_images.xml")))
