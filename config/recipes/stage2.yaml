# The paper's stage II. --weights names stage I's result, which is also the frozen reference.
epochs: 10
batch_size: 32
learning_rate: 5.0e-5
freeze_batch_norm: true
losses:
  map: 10
  trajectory: 1
  reward: 1
  kto: 1  # the paper gives none; docs/measurements.md has a sweep, in which more gained nothing
  scores: 0  # set it to 1 for weights that will drive: the stop guard reads the separate scores
kto: {nearest: 0.25, desirable_above: -0.6, undesirable_below: -1.0, beta: 0.1}
