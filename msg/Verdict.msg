# What the planner made of the newest Decision. The stamp is the plan's.
std_msgs/Header header
Decision decision

uint8 FOLLOWED=0
uint8 PENDING=1  # a change of lane waits for 0.9 s of decisions that agree (three at 2 Hz), or a STOP to be lifted
uint8 VETOED=2   # the plan does not carry out the path state, the speed state, or either
uint8 DROPPED=3  # stale, from the future or invalid: the planner drives by itself, unless a STOP holds
uint8 outcome

# Why it is vetoed or dropped.
string reason

# The lane that the car is in or moving to: 1 is left of the route's, and -1 right of it.
int8 lane
bool changing_lane

# What the planner makes of the scene by itself. The speeds, in m/s, are those of its top imitation candidate in each
# half second of the next four; there are none if the weights have no imitation score.
float32[] imitation_speeds
# Whether it would drive on, but for the speed state. A STOP holds all the same: only its sender can withdraw it.
bool would_go
