# Stage I with the labels of NAVSIM v2, which also judge red lights, driving direction and lane keeping.
# For stage II after it: --recipe stage2 labels.epdms=true.
epochs: 35
batch_size: 32
learning_rate: 1.0e-4
freeze_batch_norm: true
labels: {epdms: true}
