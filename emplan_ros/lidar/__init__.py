"""What a LiDAR's returns show: the ground, the vehicle's own body, obstacles, and which of those move."""
