# Stage I from scratch on simulator data, at a size for one CPU core.
weights: scratch
epochs: 10
batch_size: 16
learning_rate: 2.0e-3
weight_decay: 0.01
targets: {nearest_anchors: 3}
labels: {candidates: 32}
augment: {drop_acceleration: 0.5, drop_motion: 0.1}
validation: {samples: 512, tune_reward: true}
