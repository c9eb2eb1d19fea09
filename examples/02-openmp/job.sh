#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --time=00:05:00
set -euo pipefail

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
./pi >pi.txt
