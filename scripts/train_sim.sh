#!/bin/sh
# Remake the bundled `sim` weights, on two CPU cores. Run it again to resume.
# Usage: train_sim.sh MAPS [OUTPUT], where MAPS is the folder of training maps that docs/simulation.md lists.
set -eu
maps=$(realpath "${1:?Give the folder of training maps that docs/simulation.md lists.}")
mkdir -p "${2:-out/sim}"
cd "${2:-out/sim}"
export OMP_NUM_THREADS=1

record() { # a name, a seed, the samples in towns and in cities, and options
    name=$1 seed=$2 towns=$3 cities=$4
    shift 4
    emplan prepare sim --workers 1 --seed "$seed" --samples "$towns" -o "towns$name" "$@"
    emplan prepare sim --workers 1 --seed $((seed + 1)) --samples "$cities" --map "$maps" -o "cities$name" "$@"
}
# The reward's weights that give the best PDMS make a car that waits too long, so these were chosen by driving.
train() { emplan train "$@" reward.imitation=0.1 reward.quality=2 validation.tune_reward=false; }
both() { for name in "$@"; do echo "towns$name cities$name"; done; }

emplan prepare sim --workers 1 --split val --samples 500 -o val
emplan prepare sim --workers 2 --seed 1 --samples 20000 -o towns1
emplan prepare sim --workers 2 --seed 2 --samples 20000 --map "$maps" -o cities1

# One core records the next round's samples while the other trains.
record 2 3 14000 22000 &
train val $(both 1) --recipe sim -o first max_steps=3000 validation.every=3000
wait $!

# From here on the policy drives, and the expert labels. A dataset that is named twice counts twice.
record 3 5 11000 18000 --weights first/weights.safetensors &
train val $(both 1 2) --recipe sim --weights first/weights.safetensors -o second \
    batch_size=64 max_steps=3000 learning_rate=6e-3 seed=1 validation.every=3000
wait $!

record 4 7 11000 20000 --weights second/weights.safetensors &
train val $(both 1 2 3 3) --recipe sim --weights second/weights.safetensors -o third \
    batch_size=64 max_steps=3000 learning_rate=5e-3 seed=2 validation.every=3000
wait $!

set -- val $(both 1 2 3 3 4 4 4)
train "$@" --recipe sim --weights third/weights.safetensors -o fourth \
    batch_size=64 max_steps=4500 learning_rate=4e-3 seed=3 validation.every=4500
train "$@" --recipe sim2 --weights fourth/weights.safetensors -o stage2 max_steps=200 learning_rate=2e-4 seed=4

echo "To bundle them: cp $PWD/stage2/weights.safetensors emplan_ros/policy/sim.safetensors"
