#!/bin/sh
# Remake the bundled `road` weights from the simulator alone, on one CPU core. Run it again to resume.
# Usage: train_road.sh MAPS [OUTPUT], where MAPS is the folder of training maps that docs/simulation.md lists.
set -eu
maps=$(realpath "${1:?Give the folder of training maps that docs/simulation.md lists.}")
mkdir -p "${2:-out/road}"
cd "${2:-out/road}"
export OMP_NUM_THREADS=1
record() { emplan prepare sim --workers "${WORKERS:-1}" "$@"; }

[ -e segmenter.safetensors ] || python -m emplan_ros.runs.fit_segmenter segmenter.safetensors "$maps"

record --preset road --split val --samples 500 -o val
record --preset road --seed 11 --samples 26000 -o towns
record --preset road --seed 12 --samples 17500 --map "$maps" -o cities
emplan train towns cities val --recipe road --weights segmenter:segmenter.safetensors -o first \
    max_steps=2400 validation.every=1200

# The policy drives behind its real segmenter, and the expert labels. These samples count twice.
record --seed 13 --samples 4000 --weights first/weights.safetensors -o corrections
set -- towns cities corrections corrections val
emplan train "$@" --recipe road --weights first/weights.safetensors -o stage1 \
    max_steps=4000 learning_rate=5e-3 seed=1 validation.every=2000

record --preset road --seed 14 --samples 11000 -o more_towns
set -- more_towns more_towns more_towns corrections cities val
emplan train "$@" --recipe road --weights stage1/weights.safetensors -o finished \
    max_steps=1000 learning_rate=2e-3 seed=2 validation.every=1000
emplan train "$@" --recipe sim2 --weights finished/weights.safetensors -o stage2 seed=3 max_steps=120 learning_rate=4e-4 \
    losses.trajectory=6 losses.imitation=2 augment.drop_acceleration=0.03 augment.drop_motion=0 validation.tune_reward=false

echo "To bundle them: cp $PWD/stage2/weights.safetensors emplan_ros/policy/road.safetensors"
