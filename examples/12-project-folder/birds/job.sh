#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --time=00:05:00
#SBATCH --needs=../reference/names.txt
set -euo pipefail

join sightings.txt ../reference/names.txt | cut -d' ' -f2- >named.txt
