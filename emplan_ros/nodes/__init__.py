"""The ROS nodes: the only code that imports rclpy. A node converts and wires; decisions live beneath it."""
