#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --time=00:05:00
set -euo pipefail

shuf -i 1-999999 >"$TMPDIR/numbers"
sort -n -o "$TMPDIR/sorted" "$TMPDIR/numbers"
echo "the median is $(sed -n 500000p "$TMPDIR/sorted")" >median.txt
