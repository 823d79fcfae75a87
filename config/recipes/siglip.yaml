# A behaviour model for two CPU cores that reads only cameras, through the first block of a frozen SigLIP.
behavior:
  encoder: google/siglip-base-patch16-224
  encoder_layers: 1
  view_size: null
  language_model: HuggingFaceTB/SmolLM2-135M-Instruct
  language_layers: 12
  lora_rank: 16
  components: 128
  queries: 1
  width: 64
  token_width: 192
  heads: 4
  layers: 1
  fusion_layers: 2
  sparse_transformer: {pillar_m: 4.0, window: 4, width: 32, heads: 2, layers: 2}
lidar: {steps: 200, batch_size: 32, learning_rate: 5e-3}
tokenizer: {steps: 4000, batch_size: 64, learning_rate: 8e-3, weight_decay: 0.1}
language: {steps: 400, batch_size: 32, learning_rate: 2.5e-3}
feature_noise: 0.6
explained: 0.2
machine: {micro_batch: 64, cache_features: true}
