# The behaviour model at DriveMLM's scale: ViT-g/14 at 448 pixels and LLaMA-7B. Each process needs an 80 GB GPU.
behavior:
  encoder: laion/CLIP-ViT-g-14-laion2B-s12B-b42K
  language_model: huggyllama/llama-7b
  lidar: true
lidar: {steps: 2000, batch_size: 256, learning_rate: 1e-3}
tokenizer: {steps: 4000, batch_size: 256, learning_rate: 1e-3}
language: {steps: 8000, batch_size: 256, learning_rate: 2e-4}
explained: 0.5
machine: {micro_batch: 8}
