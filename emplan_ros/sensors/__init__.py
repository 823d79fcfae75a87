"""From camera and odometry messages to observations. Messages are duck-typed, so nothing here needs ROS."""
