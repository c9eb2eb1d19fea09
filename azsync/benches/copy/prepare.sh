#!/bin/bash
# Installs what only azsync's benchmark needs, and makes the environment that it copies: prepare.sh TARGET
set -euo pipefail
venv=$1/bench-venv

if ! pkg-config --exists fuse3 || [ ! -x /usr/sbin/mkfs.xfs ]; then
    "$(dirname "$0")/../../../scripts/as-root.sh" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends libfuse3-dev xfsprogs
fi
if [ ! -e "$venv/complete" ]; then
    /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet matplotlib numpy pandas scipy
    touch "$venv/complete"
fi
if [ ! -e "$1/bench-peers/bin/rclone" ]; then
    micromamba create --quiet --yes --always-copy --prefix "$(realpath "$1")/bench-peers" --override-channels --channel conda-forge rclone zstd
fi
