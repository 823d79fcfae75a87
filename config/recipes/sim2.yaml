# Stage II after the `sim` recipe. The score losses stay on, because the safe stop reads the separate scores.
max_steps: 400
batch_size: 32
optimizer: muon
learning_rate: 7.0e-4
weight_decay: 0.05
freeze_batch_norm: true
losses: {trajectory: 4, nc: 3, dac: 2.5, ep: 1.5, ttc: 1, comfort: 0.5, reward: 1, kto: 1}
targets: {nearest_anchors: 3, heading_m: 6, map_people: 100, focal_gamma: 0}
labels: {candidates: 64}
augment: {drop_acceleration: 0.1, drop_motion: 0.02, mirror: 0.5}
validation: {samples: 500, every: 400, tune_reward: true}
machine: {micro_batch: 32}
