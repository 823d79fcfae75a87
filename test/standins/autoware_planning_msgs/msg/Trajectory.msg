std_msgs/Header header
TrajectoryPoint[] points
