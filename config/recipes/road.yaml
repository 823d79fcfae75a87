# Stage I of the `road` weights, on `emplan prepare sim --preset road`.
epochs: 3
batch_size: 32
optimizer: muon
learning_rate: 7.0e-3
weight_decay: 0.05
losses: {trajectory: 6, imitation: 2}
targets: {nearest_anchors: 3, heading_m: 10, map_people: 30}
reward: {imitation: 0.5}
labels: {candidates: 32}
# The recorder has already varied the cameras, and the expert's plan starts from the acceleration.
augment: {drop_acceleration: 0.03, mirror: 0.5}
validation: {samples: 500}
machine: {micro_batch: 32}
