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
record --seed 1 --samples 9000 -o towns
record --seed 2 --samples 4200 --map "$maps" -o cities
record --seed 3 --samples 4500 -o more_towns
emplan train towns cities more_towns val --recipe small machine.cache=features -o first

# New towns count twice, since the model already knows the others well.
record --seed 4 --samples 6000 -o last_towns
emplan train towns cities more_towns last_towns last_towns val --recipe small machine.cache=features -o run \
    --weights first/weights.safetensors seed=1 \
    tokenizer.steps=1200 tokenizer.learning_rate=4e-3 language.steps=280 language.learning_rate=1.5e-3

echo "To bundle them: cp $PWD/run/weights.safetensors emplan_ros/behavior/sim.safetensors"
