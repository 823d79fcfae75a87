# The behaviour model at a size that trains, and decides twice a second, on one CPU core.
behavior:
  encoder: null
  language_model: HuggingFaceTB/SmolLM2-135M-Instruct
  language_layers: 8
  lora_rank: 16
  frames_read: 1
  queries: 1
  width: 64
  token_width: 192
  heads: 4
  layers: 1
  fusion_layers: 3
  dropout: 0.2
  view_tokens: false
  lane_ranges: true
  planner_speeds: true
  sparse_transformer: {pillar_m: 4.0, window: 4, width: 32, heads: 2, layers: 2}
tokenizer: {steps: 2400, batch_size: 128, learning_rate: 8e-3, weight_decay: 0.1}
language: {steps: 480, batch_size: 36, learning_rate: 2.5e-3}
mirror: true
balance: 0.3
requests: 3
explained: 0.08
machine: {micro_batch: 64, cache_features: true}
