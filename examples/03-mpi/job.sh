#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --nodes=1
#SBATCH --ntasks=2
#SBATCH --time=00:05:00
set -euo pipefail

mpirun -n "$SLURM_NTASKS" --bind-to none ./sum >sum.txt
