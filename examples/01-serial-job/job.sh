#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --time=00:05:00
set -euo pipefail

echo "Running on $(hostname)"
awk '{ sum += $1 } END { printf "%d readings, mean %.2f\n", NR, sum / NR }' readings.txt >summary.txt
