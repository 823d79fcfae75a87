# Trained weights, named by --weights, to your own cameras and roads. Prepare the bags with --weights and --turn 8.
# The rate suits the `small` weights that the `sim` recipe makes. For `paper`, give optimizer=adamw learning_rate=1e-4.
epochs: 8
batch_size: 32
optimizer: muon
learning_rate: 2.0e-3
# A careful driver's bags hold few of the situations that the weights know. So mostly the seeing adapts, not the deciding.
decoder_rate: 0.1
weight_decay: 0.01
losses: {trajectory: 4}
targets: {nearest_anchors: 3}
labels: {candidates: 32}
# In a bag the acceleration gives away what the driver is about to do.
augment: {colour: 0.1, drop_acceleration: 0.8}
validation: {samples: 256}
machine: {micro_batch: 32}
