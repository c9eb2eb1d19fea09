#!/bin/bash
#SBATCH --partition=local,eus-test
#SBATCH --account=azr_test
#SBATCH --burst-after=1
#SBATCH --time=00:05:00
set -euo pipefail

echo "ran on $(hostname)" >where.txt
