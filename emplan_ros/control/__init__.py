"""From a plan to what a vehicle takes: the follower's commands, and Autoware's trajectory."""
