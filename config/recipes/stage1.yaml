# The paper's stage I. Start it from the DD3D checkpoint of V2-99, with --weights FILE.pth.
epochs: 35
batch_size: 32
learning_rate: 1.0e-4
freeze_batch_norm: true  # as DD3D, StreamPETR and Hydra-MDP do with that checkpoint
losses: {map: 10, trajectory: 1, imitation: 1, nc: 5, dac: 6, ep: 3, ttc: 3, comfort: 1}
targets: {focal_gamma: 2}
