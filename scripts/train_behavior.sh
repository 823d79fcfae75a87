#!/bin/sh
# Remake the bundled `--behavior sim`, on one CPU core. Run it again to resume.
# Usage: train_behavior.sh MAPS [OUTPUT], where MAPS is the folder of training maps that docs/simulation.md lists.
set -eu
maps=$(realpath "${1:?Give the folder of training maps that docs/simulation.md lists.}")
mkdir -p "${2:-out/behavior}"
cd "${2:-out/behavior}"
export OMP_NUM_THREADS=1
record() { emplan prepare sim --behavior --workers "${WORKERS:-1}" "$@"; }

record --split val --samples 1600 -o val
record --seed 1 --samples 22000 -o towns
record --seed 2 --samples 6000 --map "$maps" -o cities
emplan train towns cities val --recipe small machine.cache=features tokenizer.steps=3600 language.steps=760 -o run

echo "To bundle them: cp $PWD/run/weights.safetensors emplan_ros/behavior/sim.safetensors"
