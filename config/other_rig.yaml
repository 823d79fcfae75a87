# A van with two wide cameras, for `emplan drive --rig`. This is a calibration file that leaves nothing to CameraInfo or TF.
cameras:
  left:
    {width: 224, height: 144, fx: 115, fy: 115, cx: 111.5, cy: 71.5,
     position: [2.6, 0.2, 2.5], roll_pitch_yaw_degrees: [0, 5, 38]}
  right:
    {width: 224, height: 144, fx: 115, fy: 115, cx: 111.5, cy: 71.5,
     position: [2.6, -0.2, 2.5], roll_pitch_yaw_degrees: [0, 5, -38]}
