"""Our types as ROS messages, written once.

Each function takes `new`, which makes a message from its type's name and its fields: `rclpy_message` for a node, or
`bag_factory(typestore)` for a bag.
"""
