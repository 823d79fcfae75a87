#!/bin/sh
# Remake the bundled `sim` weights, on one CPU core. Run it again to resume.
# Usage: train_sim.sh MAPS [OUTPUT], where MAPS is the folder of training maps that docs/simulation.md lists.
set -eu
maps=$(realpath "${1:?Give the folder of training maps that docs/simulation.md lists.}")
mkdir -p "${2:-out/sim}"
cd "${2:-out/sim}"
export OMP_NUM_THREADS=1
record() { emplan prepare sim --workers "${WORKERS:-1}" "$@"; }

record --split val --samples 500 -o val
record --seed 1 --samples 30000 -o towns
record --seed 2 --samples 12000 --map "$maps" -o cities
emplan train towns cities val --recipe sim -o first max_steps=4000 validation.every=2000

# The policy drives and the expert labels. These samples count twice.
record --seed 3 --samples 8000 --weights first/weights.safetensors -o town_corrections
record --seed 4 --samples 3000 --weights first/weights.safetensors --map "$maps" -o city_corrections
set -- towns cities town_corrections town_corrections city_corrections city_corrections val
emplan train "$@" --recipe sim --weights first/weights.safetensors -o stage1 \
    max_steps=4500 learning_rate=5e-3 seed=1 validation.every=2250

# Twice more. The reward's weights that give the best PDMS make a car that waits too long, so these were chosen by driving.
record --seed 5 --samples 9000 --weights stage1/weights.safetensors -o more_corrections
set -- "$@" more_corrections more_corrections more_corrections
reward="reward.imitation=0.1 reward.quality=2 validation.tune_reward=false"
emplan train "$@" --recipe sim --weights stage1/weights.safetensors -o corrected $reward \
    max_steps=3000 learning_rate=3e-3 seed=2 validation.every=3000

record --seed 6 --samples 12000 --weights corrected/weights.safetensors -o last_town_corrections
record --seed 7 --samples 4000 --weights corrected/weights.safetensors --map "$maps" -o last_city_corrections
set -- "$@" last_town_corrections last_town_corrections last_town_corrections last_city_corrections last_city_corrections
emplan train "$@" --recipe sim --weights corrected/weights.safetensors -o finished $reward \
    max_steps=4000 learning_rate=2.5e-3 seed=4 validation.every=4000
emplan train "$@" --recipe sim2 --weights finished/weights.safetensors -o stage2 $reward \
    max_steps=200 learning_rate=2e-4 seed=3

echo "To bundle them: cp $PWD/stage2/weights.safetensors emplan_ros/policy/sim.safetensors"
