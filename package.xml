<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>emplan_ros</name>
  <version>0.2.0</version>
  <description>EMPlan, a camera planner: images and odometry in, a path out.</description>
  <maintainer email="maintainers@emplan-ros.invalid">The emplan_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>

  <depend>builtin_interfaces</depend>
  <depend>geometry_msgs</depend>
  <depend>std_msgs</depend>

  <!-- No Python library is listed: the distributions' releases are too old, and `make setup` installs them in .venv. -->
  <exec_depend>ackermann_msgs</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- Left out so that a vehicle need not install them: rviz2, for rviz:=true, and Autoware's messages, which
       autoware.launch.py needs and Autoware brings. -->

  <!-- References that tests compare with. Replay and training decode messages where there is no ROS, with the
       node's own code, so nothing imports these at run time. -->
  <test_depend>cv_bridge</test_depend>
  <test_depend>sensor_msgs_py</test_depend>
  <test_depend>lifecycle_msgs</test_depend>

  <member_of_group>rosidl_interface_packages</member_of_group>
  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
