#!/bin/bash
# Runs a command as root, through sudo if need be, and keeps the variables that steer the tests.
set -euo pipefail

if [ "$EUID" -eq 0 ]; then
    exec "$@"
fi
kept=()
for name in "${!AZBURST_@}" "${!RUST_@}" "${!CARGO_@}"; do
    kept+=("$name=${!name}")
done
exec sudo env "${kept[@]}" "$@"
