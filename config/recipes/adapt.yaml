# Trained weights, named by --weights, to your own cameras and roads. Prepare the bags with --weights and --turn 8.
epochs: 8
batch_size: 16
learning_rate: 6.0e-4
# A careful driver's bags hold few of the situations that the weights know. So mostly the seeing adapts, not the deciding.
decoder_rate: 0.1
weight_decay: 0.01
targets: {nearest_anchors: 3}
labels: {candidates: 32}
augment: {colour: 0.15, drop_acceleration: 0.5, drop_motion: 0.1}
validation: {samples: 256}
