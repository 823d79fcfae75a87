# Your own recordings. With a LiDAR they train the rule scores too; without, the policy learns by imitation alone.
weights: timm:resnet34
epochs: 20
learning_rate: 3.0e-4
weight_decay: 0.01
targets: {nearest_anchors: 3}
augment:
  colour: 0.2
  height_m: 0.1
  pitch_degrees: 1
  drop_side_camera: 0.05
  # Otherwise the policy learns to carry on with whatever the car is doing, and hardly looks.
  drop_acceleration: 0.5
  drop_motion: 0.1
