# A small cart, as an example of the `vehicle` section of a calibration file. Metres, radians and seconds.
vehicle:
  width: 0.7
  front: 1.0  # from the rear axle to the front bumper
  rear: 0.2
  wheelbase: 0.8
  height: 1.2
  max_steering_angle: 0.5
  actuator_delay: 0.3
