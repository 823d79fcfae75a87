#!/bin/sh
# Print the exact version of each library in .venv. `pip freeze` would add ROS packages that are in no index.
set -eu
platform=$(.venv/bin/python -c 'import platform, sys; print("Python %d.%d on" % sys.version_info[:2], platform.machine())')
if [ "${1:-}" = --platform ]; then
    echo "$platform"
    exit
fi
echo "# What CI installs. To renew it: rm -rf .venv && make setup && scripts/lock.sh >.ci/lock.txt"
echo "# $platform"
ls .venv/lib/python*/site-packages | sed -nE 's/-([^-+]+)(\+.*)?\.dist-info$/==\1/p' |
    grep -vE '^(emplan_ros|pip|nvidia_.*|cuda_.*|triton)==' | LC_ALL=C sort -f
