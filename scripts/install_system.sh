#!/bin/sh
# Install the Debian or Ubuntu packages that set-up needs and this machine lacks.
set -eu
missing=
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}
has_library() { /sbin/ldconfig -p | grep -q "$1"; }

need python3-venv "$PYTHON" -c 'import ensurepip'
need python3-dev "$PYTHON" -c 'import sysconfig; open(sysconfig.get_config_var("INCLUDEPY") + "/Python.h")'
need cmake command -v cmake
need g++ command -v g++
if [ "$PARTS" = all ]; then # SUMO's wheels link to these
    need libatomic1 has_library libatomic.so.1
    need libexpat1 has_library libexpat.so.1
    need libgl1 has_library libGL.so.1
    need libx11-6 has_library libX11.so.6
    need libxext6 has_library libXext.so.6
    need libxrender1 has_library libXrender.so.1
fi
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install this system's equivalents of these Debian packages, then run make again:$missing" >&2
    exit 2
fi
echo "Installing system packages:$missing"
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
