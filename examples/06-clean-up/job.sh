#!/bin/bash
#SBATCH --job-name=clean-up
#SBATCH --partition=eus-test
#SBATCH --account=azr_test
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --time=00:05:00
#SBATCH --no-push
#SBATCH --output=/dev/null
#SBATCH --comment=azjob-clean-up
set -eo pipefail

# This cannot be undone. `azsync verify ~/00-transfer-data/results` says whether the site has everything in it.
# `azsync rm ~/00-transfer-data/results` does the same as this script, with no job.
folder="$HOME"/00-transfer-data/results

if [ ! -e /run/azburst/node ]; then
    echo "This is not an Azure machine, so nothing was removed." >&2
    exit 1
fi

remove() {
    real=$(realpath -m -- "${folder%/*}")/${folder##*/}
    case ${real#"$(realpath -- "$HOME")"/}/ in
    .azsync/attic/*) ;;
    /* | .azsync/*) echo "A link leads to $real, so nothing was removed." && return 1 ;;
    esac
    azsync jobs -- "$real" || { echo "Nothing was removed." && return 1; }
    # Tells azsync that this is no job's own removal, which could be repeated at the site.
    trap 'touch "$HOME"/.azsync/freed 2>/dev/null || true' EXIT
    touch -d '1 hour' "$HOME"/.azsync/freed 2>/dev/null || true
    du -sh -- "$folder" && rm -rf --one-file-system -- "$folder" &&
        echo "Removed $folder from the Azure home."
}

# The home may be full, so the output is written last, and the job can do without it.
# Slurm starts a job in /tmp if Azure lacks the folder that it was submitted from.
said=$(remove 2>&1) || status=$?
[ . -ef /tmp ] && output=/dev/null || output=slurm-$SLURM_JOB_ID.out
echo "$said" | tee "$output" || true
exit "${status:-0}"
