#!/bin/sh
# Build this package's messages, and stand-ins for the message packages that are missing, into the active environment.
set -eu
site=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
log=$VIRTUAL_ENV/cmake.log

build() {
    name=$1
    folder=$VIRTUAL_ENV/build/$name
    shift
    echo "Building $name"
    {
        cmake -B "$folder" "$@" -DCMAKE_INSTALL_PREFIX="$VIRTUAL_ENV" -DPYTHON_INSTALL_DIR=generated \
            -DPython3_EXECUTABLE="$VIRTUAL_ENV/bin/python" -DPYTHON_EXECUTABLE="$VIRTUAL_ENV/bin/python" &&
            cmake --build "$folder" --parallel "$(nproc)" --target install
    } >"$log" 2>&1 || {
        tail -n 40 "$log" >&2
        exit 1
    }
}

# Python reads .pth files in order of name, so this comes after the checkout.
echo "$VIRTUAL_ENV/generated" >"$site/generated_messages.pth"
for name in tf2_msgs ackermann_msgs autoware_planning_msgs; do
    python -c "import $name.msg" 2>/dev/null || build "$name" -S test/standins -DNAME="$name"
done
build emplan_ros -S .
