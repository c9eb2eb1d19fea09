#!/bin/bash
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --time=00:05:00
set -euo pipefail

# The same path at the site is your own copy.
if [ ! -e /run/azburst/node ]; then
    echo "This is not an Azure machine, so nothing was removed." >&2
    exit 1
fi
folder=$HOME/00-transfer-data/results
du -sh -- "$folder"
rm -rf --one-file-system -- "$folder"
