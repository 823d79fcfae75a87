#!/bin/sh
# Set up beside Ubuntu 24.04's NumPy, and run commands there. For speed, the environment borrows from the active one
# every library that pip accepts beside that NumPy.
set -eu
environment=$VIRTUAL_ENV/numpy1
if python -c 'import sys; sys.exit(sys.version_info < (3, 13))'; then
    echo "NumPy 1.26 does not run on $(python --version): skipped."
    exit 0
fi
site='import sysconfig; print(sysconfig.get_path("purelib"))'
python -m venv --without-pip "$environment"
python -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$("$environment/bin/python" -c "$site")/borrowed.pth"
python -c 'from emplan_ros.core.requirements import BASE, EXTRAS, kept
print(*BASE, *EXTRAS["sim"], *EXTRAS["train"], *(pin for pin in kept() if "numpy" not in pin), "numpy==1.26.4", sep="\n")' \
    >"$environment/requirements.txt"
"$environment/bin/python" -m pip --disable-pip-version-check install -q --no-compile --no-warn-conflicts -r "$environment/requirements.txt"

output=$(mktemp -d)
trap 'rm -rf "$output"' EXIT
"$environment/bin/python" -c 'import numpy; assert numpy.__version__ == "1.26.4"
import emplan_ros.runs.drive.job, emplan_ros.runs.replay.run, emplan_ros.training.run'
"$environment/bin/python" -m emplan_ros prepare sim --samples 8 --workers 1 -o "$output/data"
"$environment/bin/python" -m emplan_ros evaluate "$output/data" --split train --weights sim -o "$output/scores"
