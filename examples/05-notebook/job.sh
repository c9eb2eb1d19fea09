#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --time=00:10:00
set -euo pipefail

jupyter nbconvert --to notebook --execute --output=analysis-output.ipynb analysis.ipynb
