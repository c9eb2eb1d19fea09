#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --time=00:05:00
set -euo pipefail

mkdir -p results
sort data/*/birds.txt | uniq -c | sort -rn >results/counts.txt
