# One of the policy's proposals: rear-axle poses in the plan's frame, 0.5 s apart, from 0.5 s after its stamp.
geometry_msgs/Pose[] poses
Scores scores
float32 reward
