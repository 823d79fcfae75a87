# Learns a few seconds of recordings by heart. That checks frames, stamps and pixels end to end; it cannot drive.
weights: scratch
preset: small
max_steps: 200
batch_size: 10
learning_rate: 4.0e-3
warmup: 0.1
policy:
  stem_widths: [8, 16, 16]
  stem_strides: [4, 4, 2]
  stage_blocks: [1]
  stage_inner_widths: [16]
  stage_widths: [32]
  block_convolutions: 1
  bev_size: [2, 4]
  decoder_layers: 1
  anchors: 4
losses: {trajectory: 3}
# Every candidate is regressed: near a bag's end, too little of the future is known to teach which one to choose.
targets: {temperature_m: 0.2, nearest_anchors: 4}
