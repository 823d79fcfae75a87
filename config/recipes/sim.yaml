# Stage I from scratch on simulator data, at a size for one CPU core.
weights: scratch
epochs: 3
batch_size: 32
optimizer: muon
learning_rate: 7.0e-3
weight_decay: 0.05
losses: {trajectory: 4, nc: 3, dac: 2.5, ep: 1.5, ttc: 1, comfort: 0.5}
# Without the focal term the scores are probabilities, so a small risk of a collision outweighs a little progress.
targets: {nearest_anchors: 3, heading_m: 6, map_people: 100, focal_gamma: 0}
labels: {candidates: 32}
augment: {drop_acceleration: 0.1, drop_motion: 0.02, mirror: 0.5}
validation: {samples: 500, tune_reward: true}
machine: {micro_batch: 32}
