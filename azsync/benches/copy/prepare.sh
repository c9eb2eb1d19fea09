#!/bin/bash
# Installs what only azsync's benchmark needs, and makes the environment that it copies: prepare.sh TARGET [COMMIT]
# With a commit, it also builds that commit's azsync to be raced.
set -euo pipefail
venv=$1/bench-venv

if ! pkg-config --exists fuse3; then
    "$(dirname "$0")/../../../scripts/as-root.sh" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends libfuse3-dev
fi
if [ ! -e "$venv/complete" ]; then
    /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet matplotlib numpy pandas scipy
    touch "$venv/complete"
fi

rm -f "$1/bench-base/azsync"
if [ -n "${2:-}" ]; then
    source=$1/bench-base/$(git rev-parse --short "$2")
    mkdir -p "$source"
    git archive "$2" | tar -x -C "$source"
    cargo build --locked --release --package azsync --manifest-path "$source/Cargo.toml" --target-dir "$source/target"
    cp "$source/target/release/azsync" "$1/bench-base/"
fi
