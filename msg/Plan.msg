# The stamp is the images'; the frame is the odometry's.
std_msgs/Header header

# What to drive: 0.5 s apart, from where the car was at the stamp.
Waypoint[] waypoints

# Empty in normal driving. Otherwise why the waypoints are a stop along the last good path.
string stop
# The same, one by one.
Fault[] faults

Command command
Scores scores

# The chosen candidate, then the next best by reward. Empty where the policy did not run.
Candidate[] candidates
