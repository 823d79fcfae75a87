# The car of carla_objects.json. ros-bridge puts its cameras on /tf, not /tf_static, so their mounts are repeated here.
base_frame: ego_vehicle  # on the road, under the car's centre
# Nominal figures of a Lincoln MKZ, not read from CARLA.
rear_axle: [-1.4, 0.0, 0.0]
vehicle: {width: 1.85, front: 3.85, rear: 1.05, wheelbase: 2.85}
cameras:
  /carla/ego_vehicle/left/image: {position: [0.25, 0.0, 1.8], roll_pitch_yaw_degrees: [0, 0, 55]}
  /carla/ego_vehicle/front/image: {position: [0.25, 0.0, 1.8], roll_pitch_yaw_degrees: [0, 0, 0]}
  /carla/ego_vehicle/right/image: {position: [0.25, 0.0, 1.8], roll_pitch_yaw_degrees: [0, 0, -55]}
