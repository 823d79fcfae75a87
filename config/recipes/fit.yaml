# Learns a few seconds of recordings by heart. That checks frames, stamps and pixels end to end; it cannot drive.
weights: scratch
preset: small
max_steps: 150
batch_size: 8
learning_rate: 3.0e-3
policy: {anchors: 8, decoder_layers: 1, bev_size: [2, 4]}
targets: {temperature_m: 0.3, nearest_anchors: 2}
