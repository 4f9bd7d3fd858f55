#!/usr/bin/env bash
# Usage: install_ros.sh PYTHON jazzy|kilted FOLDER
# Makes a virtual environment with real rclpy and Fast DDS from third-party wheels, for tests only,
# and generates the messages under interfaces/, which the wheels lack.
set -euo pipefail
python=$1 distro=$2 here=$(cd "$(dirname "$0")" && pwd)
case $distro in
  jazzy) pinned=("ros-jazzy-rclpy[fastrtps]==7.1.6" ros-jazzy-python-cmake-module) ;;
  kilted) pinned=("ros-kilted-rclpy[fastrtps]==9.1.2" ros-kilted-ament-cmake-ros-core) ;;
  *) echo "There are wheels for jazzy and kilted, not for $distro." >&2; exit 2 ;;
esac

"$python" -m venv "$3"
cd "$3"
. bin/activate
# Both distributions ship NumPy 1.26, which has no build for Python 3.13 or later.
pip install -q --no-compile "${pinned[@]}" numpy "numpy==1.26.4;python_version<'3.13'" pytest \
  "ros-$distro-"{{sensor,visualization,diagnostic,shape}-msgs,std-srvs} \
  "ros-$distro-"{rosidl-{default,core}-generators,ament-{package,cmake}} \
  "ros-$distro-ament-cmake-"{ros,include-directories,gmock,gtest,pytest} \
  empy==3.3.4 'setuptools<80' colcon-{core,ros,bash,recursive-crawl,output}

# The wheels' CMake files hold the include paths of the machine that built them.
python_include=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_include=$(python -c 'import numpy; print(numpy.get_include())')
{ grep -rl /opt/python/cp share/*/cmake || true; } | xargs -r sed -i -E \
  -e "s#/opt/python/cp[^;\"]*/numpy/_core/include#$numpy_include#g" \
  -e "s#/opt/python/cp[^;\"]*/include/python3[.0-9]*#$python_include#g"

mkdir -p interfaces
cd interfaces
for folder in "$here"/interfaces/*/; do
  name=$(basename "$folder")
  needs=$(grep -oh '^[a-z_0-9]*_msgs' "$folder"/*.msg | sort -u | xargs || true)
  mkdir -p "src/$name/msg"
  cp "$folder"/*.msg "src/$name/msg"
  cat > "src/$name/package.xml" <<XML
<package format="3">
  <name>$name</name><version>0.0.0</version><description>A subset, for tests</description>
  <maintainer email="maintainers@synpo-ros.invalid">The synpo_ros project</maintainer>
  <license>Apache-2.0</license><buildtool_depend>ament_cmake</buildtool_depend>
  $(for need in $needs; do echo "<depend>$need</depend>"; done)
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
XML
  cat > "src/$name/CMakeLists.txt" <<CMAKE
cmake_minimum_required(VERSION 3.20)
project($name)
foreach(need ament_cmake rosidl_default_generators $needs)
  find_package(\${need} REQUIRED)
endforeach()
file(GLOB messages RELATIVE \${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces($name \${messages} DEPENDENCIES $needs)
ament_package()
CMAKE
done
AMENT_PREFIX_PATH=$VIRTUAL_ENV CMAKE_PREFIX_PATH=$VIRTUAL_ENV colcon --log-level error build \
  --merge-install --cmake-args -DBUILD_TESTING=OFF -DPython3_EXECUTABLE="$VIRTUAL_ENV/bin/python"
