# What the policy predicts for a trajectory, from 0 (bad) to 1 (good). NaN for a score that it was not trained on.
# These rank trajectories; they are not probabilities.
float32 imitation
float32 nc       # no at-fault collision
float32 dac      # drivable area compliance
float32 ep       # ego progress
float32 ttc      # time to collision
float32 comfort
