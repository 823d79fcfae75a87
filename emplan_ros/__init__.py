"""EMPlan, a camera planner for ROS 2."""

import pkgutil

# Lets a checkout find `emplan_ros.msg`, which the ROS build generates in another folder.
__path__ = pkgutil.extend_path(__path__, __name__)
__version__ = "0.2.0"
