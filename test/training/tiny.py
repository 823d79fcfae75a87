"""A policy that takes a few milliseconds a step, for the strips of `test.dataset.samples`."""

TINY = [
    "preset=small",
    "policy={strip_size: [64, 32], width: 16, attention_heads: 2, feedforward: 32, decoder_layers: 1, anchors: 16}",
    "policy={stage_blocks: [1], stage_inner_widths: [8], stage_widths: [16], stem_widths: [4, 8, 8]}",
    "policy={bev_size: [2, 2], map_size: [8, 16], map_width: 4, glance: false}",
    "batch_size=8",
    "machine.device=cpu",
    "machine.precision=fp32",
]
AUGMENT = "augment={colour: 0.2, height_m: 0.1, pitch_degrees: 1, drop_side_camera: 0.3, drop_motion: 0.2}"
