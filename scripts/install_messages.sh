#!/bin/sh
# Build this package's messages, and stand-ins for the message packages that are missing, into the active environment.
set -eu
site=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
log=$VIRTUAL_ENV/cmake.log
builds=$VIRTUAL_ENV/build
# rosidl cuts its build folder's path at the first letter that is not ASCII. A light install keeps no build.
if [ "${PARTS:-}" = nodes ] || printf %s "$builds" | LC_ALL=C grep -q '[^ -~]'; then
    builds=$(mktemp -d)
    trap 'rm -rf "$builds"' EXIT
fi

build() {
    name=$1
    folder=$builds/$name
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

# `ros2` runs under the system's Python, which finds the launch files' helpers and our messages only on PYTHONPATH.
export_line='export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$VIRTUAL_ENV/generated"'
grep -qxF "$export_line" "$VIRTUAL_ENV/bin/activate" || echo "$export_line" >>"$VIRTUAL_ENV/bin/activate"
# For our own Python, the checkout comes before that copy of it.
python - "$PWD" "$VIRTUAL_ENV/generated" >"$VIRTUAL_ENV/generated.tmp" <<'END'
import sys

checkout, generated = sys.argv[1:]
print(f"import sys; g = {generated!a}; g in sys.path or sys.path.append(g); sys.path.insert(sys.path.index(g), {checkout!a})")
END
mv "$VIRTUAL_ENV/generated.tmp" "$site/generated_messages.pth"
for name in tf2_msgs ackermann_msgs autoware_planning_msgs autoware_internal_planning_msgs; do
    python -c "import $name.msg" 2>/dev/null || build "$name" -S test/standins -DNAME="$name"
done
build emplan_ros -S .
