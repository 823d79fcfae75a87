# The centre of the rear axle, some time after the plan's stamp.
builtin_interfaces/Duration time_from_start
geometry_msgs/Pose pose
float64 speed  # m/s
