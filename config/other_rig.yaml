# A van's three wide cameras, for `emplan drive --rig`: a calibration file that leaves nothing to CameraInfo or TF.
cameras:
  left: {<<: &lens {width: 160, height: 112, fx: 112, fy: 112, cx: 79.5, cy: 55.5},
         position: [2.5, 0.3, 2.5], roll_pitch_yaw_degrees: [0, 4, 52]}
  front: {<<: *lens, position: [2.6, 0, 2.5], roll_pitch_yaw_degrees: [0, 4, 0]}
  right: {<<: *lens, position: [2.5, -0.3, 2.5], roll_pitch_yaw_degrees: [0, 4, -52]}
