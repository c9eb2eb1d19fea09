#!/bin/bash
# Runs examples/01-serial-job in a sandbox, and tells what happens: demo.sh FOLDER_OF_PROGRAMS
set -euo pipefail
program=$(realpath "$1/azburst-sandbox")
cd "$(dirname "$0")/.."
name=demo-$$
idle=15

say() { printf '\n# %s\n' "$@"; }
as_user() { "$program" exec "$name" -- bash -c "cd 01-serial-job && $1" </dev/null; }
show() {
    printf '\nuser1@login$ %s\n' "$1"
    as_user "$1"
}
show_azure() {
    printf '\n$ azburst-sandbox azure %s list\n' "$name"
    "$program" azure "$name" list
}
job_is() { [ "$(as_user "squeue -h -t all -j $job -o %t")" = "$1" ]; }
azure_is_empty() { [ "$("$program" azure "$name" list)" = '[]' ]; }
burstd_has_said() { [[ $("$program" logs "$name" burstd) == *"$1"* ]]; }
azure_has_a_vm() { ! azure_is_empty; }
fail() {
    "$program" logs "$name" burstd >&2
    echo "demo: $1. burstd's log is above." >&2
    exit 1
}
await() {
    local deadline=$((SECONDS + 180))
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || fail "waited three minutes in vain for: $*"
        sleep 0.5
    done
}

say "Starting a sandbox: real Slurm, munge and sshd, and a simulated Azure. No real Azure is used."
# The sandbox lives until its input ends, which is when this script does, however that comes about.
coproc sandbox { exec "$program" up "$name" --attached --boot 8 --idle "$idle"; }
read -r _ <&"${sandbox[0]}"
tar -C examples -c 01-serial-job | "$program" exec "$name" -- tar -x

say "A job script needs two new lines, the queue and the account. Its input exists only at the site."
show 'cat job.sh'
show_azure

say "A job that breaks one of the queue's limits is refused, with the fix."
if show 'sbatch --time=45 job.sh'; then fail "the over-long job was accepted"; fi

say "One that fits has the home pushed to Azure, and is submitted."
show 'sbatch job.sh'
job=$(as_user 'squeue -h --me -o %i')
await job_is CF
await azure_has_a_vm

say "It shows as CF while its machine is created: minutes in Azure, seconds here."
show squeue
show_azure
await job_is CD

say "The job has ended. Nothing waits for its results, so they stay in the Azure home until they are pulled."
show ls
show 'azsync pull ~/01-serial-job'
show ls
show 'cat summary.txt'

say "The report says what it was charged."
show "azjob $job"

say "A job sees the site's files as they are now. This one reads every file in a folder."
show 'mkdir days && seq 1 4 >days/mon && seq 5 9 >days/tue && seq 90 99 >days/wrong'
total() {
    printf '\nuser1@login$ %s\n' "sbatch --parsable total.sh"
    job=$(as_user 'sbatch --parsable total.sh')
    await job_is CD
    show 'azsync pull . && cat total.txt'
    [ "$(as_user 'cat total.txt')" = "$1" ] || fail "the total is not $1"
}
as_user "{ head -n5 job.sh; echo 'cat days/* | awk \"{ sum += \\\$1 } END { print sum }\" >total.txt'; } >total.sh"
show 'tail -n1 total.sh'
total 990

say "One input is removed, and another is replaced by an older version. The next job has the new answer."
show 'rm days/wrong && seq 1 3 >days/mon && touch -d "last year" days/mon'
total 41
show 'azsync attic'

say "Jobs can be chained from the site to Azure and back. Each finds what the one before it wrote, with no pull."
"$program" exec "$name" -- bash -c 'cat >01-serial-job/chain.sh' <<'END'
first=$(sbatch --parsable --wrap 'seq 1 100 >numbers && echo "made on $(hostname)" >story')
second=$(sbatch --parsable --dependency=afterok:$first --partition=eus-test --account=azr_test --time=5 \
    --wrap 'grep -c 7 numbers >sevens && echo "searched on $(hostname)" >>story')
sbatch --wait --dependency=afterok:$second --wrap 'echo "$(cat sevens) have a 7, read on $(hostname)" >>story'
END
show 'cat chain.sh'
show 'timeout 180 bash -e chain.sh && cat story' || fail "the chain did not end well"
[[ $(as_user 'cat story') == *'searched on eus-test-'*'19 have a 7, read on login' ]] || fail "the chain's answer is wrong"

say "The machine is deleted after $idle idle seconds (five minutes by default), with its NIC and disk."
await azure_is_empty
show_azure

say "burstd's log tells the machine's story."
await burstd_has_said 'the machine is deleted'
"$program" logs "$name" burstd

say "That sandbox now goes down. For a shell in one of your own:"
cat <<END

    sudo $program up mine
    sudo $program exec mine
    sudo $program down mine
END
