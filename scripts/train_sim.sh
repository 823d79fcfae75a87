#!/bin/sh
# Remake the bundled `sim` weights: about 70 minutes on one CPU core. Run it again to resume.
set -eu
mkdir -p "${1:-out/sim}"
cd "${1:-out/sim}"
export OMP_NUM_THREADS=1

emplan prepare sim --split val --samples 500 -o val
emplan prepare sim --seed 1 --samples 12000 -o expert1
emplan prepare sim --seed 2 --samples 36000 -o expert2
emplan train expert1 expert2 val --recipe sim -o first max_steps=2200 validation.every=1100

# The policy drives and the expert labels. These samples count twice.
emplan prepare sim --seed 3 --samples 8000 --weights first/weights.safetensors -o corrections
set -- expert1 expert2 corrections corrections val
emplan train "$@" --recipe sim --weights first/weights.safetensors -o stage1 \
    max_steps=3800 learning_rate=5e-3 seed=1 validation.every=1900
emplan train "$@" --recipe sim2 --weights stage1/weights.safetensors -o stage2 seed=2

echo "To bundle them: cp $PWD/stage2/weights.safetensors emplan_ros/policy/sim.safetensors"
