#!/bin/sh
# Train weights like the bundled `--behavior sim`: about two hours on one CPU core, and 6 GB. Run it again to resume.
set -eu
mkdir -p "${1:-out/behavior}"
cd "${1:-out/behavior}"
export OMP_NUM_THREADS=1

emplan prepare sim --behavior --split val --samples 1500 -o val
emplan prepare sim --behavior --seed 1 --samples 30800 -o train
set -- train val --recipe small machine.cache=features
emplan train "$@" -o first
emplan train "$@" --weights first/weights.safetensors -o second seed=1 feature_noise=0.5 explained=0.12 \
    tokenizer.learning_rate=5e-3 language.steps=600

echo "To bundle them: cp $PWD/second/weights.safetensors emplan_ros/behavior/sim.safetensors"
