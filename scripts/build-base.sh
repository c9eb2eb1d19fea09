#!/bin/bash
# Builds an earlier commit's programs in TARGET/bench-base, for the benchmarks to race: build-base.sh TARGET [COMMIT]
# With no commit, it removes them.
set -euo pipefail
base=$(realpath "$1")/bench-base
programs=(azsync azjob burstd burst-node libspank_azburst.so)

rm -f "${programs[@]/#/$base/}"
[ -n "${2:-}" ] || exit 0
source=$base/$(git rev-parse --short "$2")
mkdir -p "$source"
git archive "$2" | tar -x -C "$source"
scripts/setup.sh --base
# From outside the checkout, whose settings would link it against a sysroot that has no libmunge.
env --chdir=/ cargo build --locked --release --workspace --manifest-path "$source/Cargo.toml" --target-dir "$source/target"
# Today's sandbox runs them, so that both sides have the same Slurm.
cp "${programs[@]/#/$source/target/release/}" "$1/release/azburst-sandbox" "$base/"
