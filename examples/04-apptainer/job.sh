#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --time=00:05:00
set -euo pipefail

apptainer exec --no-mount bind-paths alpine.sif cat /etc/os-release >inside.txt
