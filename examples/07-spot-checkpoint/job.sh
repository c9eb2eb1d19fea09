#!/bin/bash
#SBATCH --partition=eus-spot
#SBATCH --account=azr_test
#SBATCH --ntasks=1
#SBATCH --time=00:10:00
#SBATCH --open-mode=append
set -euo pipefail

last=100
checkpoint=checkpoint-$SLURM_JOB_ID
read -r step sum <<<"$(cat "$checkpoint" 2>/dev/null || echo 0 0)"
echo "Starting after step $step on $(hostname)"

# A rename is all or nothing, so a machine that goes in the middle leaves the last good checkpoint.
save() {
    echo "$step $sum" >"$checkpoint.new"
    mv "$checkpoint.new" "$checkpoint"
}
trap 'save; echo "Saved step $step"; exit' TERM

while ((step < last)); do
    sleep 0.3 || true
    ((step += 1, sum += step * step))
    # An eviction can come with no warning.
    if ((step % 25 == 0)); then save; fi
done
echo "$sum" >sum-of-squares.txt
rm "$checkpoint"
