#!/bin/sh
# Builds a layer for a Debian root that adds /opt/managers: build-managers.sh ROOT FOLDER <REQUIREMENTS
# It must run in a mount namespace of its own.
set -eu
root=$1 layer=$2
mkdir -p "$layer/opt/build"
build=$layer/opt/build
cat >"$build/requirements.txt"

python3 -m venv "$build/pip"
# This one is published only as source.
"$build/pip/bin/pip" wheel --quiet --use-pep517 --no-deps --wheel-dir "$build/wheels" \
    "$(grep ^connection_pool= "$build/requirements.txt")"
"$build/pip/bin/pip" download --quiet --no-deps --only-binary=:all: --find-links "$build/wheels" --dest "$build/wheels" \
    --python-version "$(chroot "$root" python3 -B -c 'import sys; print(*sys.version_info[:2], sep=".")')" \
    --requirement "$build/requirements.txt"

# Sandboxes may be running on the root, so it must not change.
mount --bind -o ro "$root" "$root"
mount -t tmpfs tmp "$root/tmp"
mount --bind "$layer/opt" "$root/opt"
chroot "$root" python3 -m venv /opt/managers
chroot "$root" /opt/managers/bin/pip install --quiet --no-compile --no-index --find-links /opt/build/wheels \
    --requirement /opt/build/requirements.txt
# Users cannot write here, so each job would compile anew. Some packages ship templates that do not compile.
chroot "$root" /opt/managers/bin/python -m compileall -qq -x '/tests/|/pip/' /opt/managers/lib || true
rm -rf "$build"
