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

# New towns for each round, since the policy soon knows the old ones by heart.
record --preset road --seed 21 --samples 31000 -o towns2
record --preset road --seed 22 --samples 9000 --map "$maps" -o cities2
emplan train "$@" towns2 towns2 cities2 cities2 --recipe road --weights stage1/weights.safetensors -o longer \
    max_steps=8000 learning_rate=5e-3 seed=5 validation.every=4000

round() { # of the weights to start from, a name, a seed, samples in towns and in cities, and steps
    record --preset road --seed "$3" --samples "$4" -o "towns$2"
    record --preset road --seed $(($3 + 1)) --samples "$5" --map "$maps" -o "cities$2"
    emplan train "towns$2" "cities$2" val --recipe road --weights "$1/weights.safetensors" -o "round$2" \
        max_steps="$6" learning_rate=2.5e-3 seed="$3" validation.every="$6"
}
round longer 3 23 10000 5250 3900
round round3 4 25 17000 7000 2500
round round4 5 27 17000 11000 3000

emplan train towns5 cities5 val --recipe road --weights round5/weights.safetensors -o stage2 seed=9 \
    max_steps=120 learning_rate=1.5e-4 losses.reward=1 losses.kto=1 labels.candidates=64 freeze_batch_norm=true

echo "To bundle them: cp $PWD/stage2/weights.safetensors emplan_ros/policy/road.safetensors"
